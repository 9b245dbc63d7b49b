// What `dev` serves at /livehouse.js, for pages that have no bundler.
export { createClient } from 'graphql-ws';
export * from 'livehouse/client';
