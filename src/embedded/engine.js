// The child process: ClickHouse's own command line, run from the chdb library.
// This is JavaScript so that plain `node` can start it from the source tree and from the package alike.
import { closeSync } from 'node:fs';
import { libchdbPath } from 'chdb/libchdb';
import { DataType, isNullPointer, load, open } from 'ffi-rs';

const GRACE_MS = 3000;
const library = 'chdb';
open({ library, path: libchdbPath() });

// The engine serves until it has read its last file of queries. That file is a pipe on which nothing is
// written, so waiting costs no CPU and no query. (Standard input is a socket, which it could not open.)
const ends = Buffer.alloc(8);
load({
  library,
  funcName: 'pipe',
  retType: DataType.I32,
  paramsType: [DataType.U8Array],
  paramsValue: [ends],
});
const argv = ['clickhouse', ...process.argv.slice(2), '--queries-file', `/dev/fd/${ends.readInt32LE(0)}`];

// Standard input closes when the parent asks us to stop, and also when it dies.
process.stdin.resume().on('close', () => {
  closeSync(ends.readInt32LE(4));
  setTimeout(() => process.kill(process.pid, 'SIGKILL'), GRACE_MS);
});

const result = await load({
  library,
  funcName: 'chdb_query_cmdline',
  retType: DataType.External,
  paramsType: [DataType.I32, DataType.StringArray],
  paramsValue: [argv.length, argv],
  runInNewThread: true,
});
const getError = {
  library,
  funcName: 'chdb_result_error',
  paramsType: [DataType.External],
  paramsValue: [result],
};
if (!isNullPointer(load({ ...getError, retType: DataType.External }))) {
  console.error(load({ ...getError, retType: DataType.String }));
}
process.exit();
