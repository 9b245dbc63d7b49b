import { GraphQLError } from 'graphql';
import type { Plugin } from 'graphql-yoga';

function tooLarge(maxBytes: number): GraphQLError {
  const extensions = { code: 'BAD_USER_INPUT', http: { status: 413 } };
  return new GraphQLError(`The request is larger than ${maxBytes} bytes.`, { extensions });
}

/** Yoga's own limit pipes every body through a counter, although Node holds a body to its declared length. */
export function useBodyLimit(maxBytes: number): Plugin {
  return {
    onRequestParse({ request, requestParser, setRequestParser, fetchAPI }): void {
      const { url, method, headers } = request;
      if (Number(headers.get('content-length')) > maxBytes) throw tooLarge(maxBytes);
      if (!requestParser || method !== 'POST' || !headers.has('transfer-encoding')) return;
      setRequestParser(async () => {
        const chunks: Uint8Array[] = [];
        let bytes = 0;
        // Leaving a `for await` would destroy the socket before the refusal is sent.
        const reader = request.body?.getReader();
        for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
          bytes += next.value.length;
          if (bytes > maxBytes) throw tooLarge(maxBytes);
          chunks.push(next.value);
        }
        return requestParser(new fetchAPI.Request(url, { method, headers, body: Buffer.concat(chunks) }));
      });
    },
  };
}
