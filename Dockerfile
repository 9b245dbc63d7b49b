# Not run by this project's tests, which have no Docker engine.

FROM node:26-slim AS build
WORKDIR /app
COPY . .
# The first install builds dist/. The second keeps only what `serve` needs.
RUN npm ci && npm ci --omit=dev --omit=optional --ignore-scripts

FROM node:26-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/schema /app/schema
COPY --from=build /app/dist /app/dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/livehouse
USER node
# On this address it refuses to start without a token key or LIVEHOUSE_ALLOW_ANONYMOUS.
ENV NODE_ENV=production LIVEHOUSE_HOST=0.0.0.0 LIVEHOUSE_SCHEMA=/schema
EXPOSE 4000
HEALTHCHECK CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.LIVEHOUSE_PORT || 4000}/ready`).then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["livehouse"]
CMD ["serve"]
