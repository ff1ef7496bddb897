// Time is real here, so only order and lower bounds are checked.

import assert from 'node:assert/strict';
import { webcrypto } from 'node:crypto';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

// Node.js 18, which Debian 12 and Ubuntu 24.04 have, does not make it global.
globalThis.crypto ??= webcrypto;

const require = createRequire(import.meta.url);

function newInstance() {
  const path = require.resolve('../target/node/wasm.js');
  delete require.cache[path];
  return require(path);
}

const wasm = newInstance();
const busy = () => Promise.reject('busy');
const missing = () => Promise.reject('missing');
const hang = () => new Promise(() => {});
const answer = async () => 'answer';
const fails = (call, expected) => assert.rejects(call, (thrown) => thrown === expected);

// Answers each request with the next step, and then repeats the last.
function dependency(...steps) {
  const arrivals = [];
  const request = () => steps[Math.min(arrivals.push(performance.now()), steps.length) - 1]();
  return { arrivals, request };
}

test('a retry waits out its backoff', async () => {
  const flaky = dependency(busy, busy, answer);
  assert.equal(await wasm.retried(flaky), 'answer');
  const [first, second, third] = flaky.arrivals;
  assert.ok(second - first >= 20 && third - second >= 40, `${flaky.arrivals}`);
});

test('an attempt that hangs is cut and retried', async () => {
  const [slow, began] = [dependency(hang, answer), performance.now()];
  assert.equal(await wasm.retried(slow), 'answer');
  assert.ok(slow.arrivals[1] - began >= 70);
});

test('a deadline never ends a call early', async () => {
  for (let round = 0; round < 20; round++) {
    const began = performance.now();
    await fails(wasm.within(0.0029, dependency(hang)), 'DeadlineExceeded');
    assert.ok(performance.now() - began >= 2.9);
  }
});

test('a deadline beyond the range of setTimeout is one quiet timer', async (t) => {
  const timers = t.mock.method(globalThis, 'setTimeout');
  assert.equal(await wasm.within(30 * 86400, dependency(() => sleep(30, 'answer'))), 'answer');
  assert.equal(timers.mock.callCount(), 1);
});

test('an answer that is queued behind the timeout by a stall is returned', async () => {
  const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
  // Runs once the call has set its timer. The stall outlasts both, and the answer is the later.
  const late = () => sleep(0).then(() => [sleep(300, 'answer'), stall()][0]);
  assert.equal(await wasm.within(0.25, dependency(late)), 'answer');
});

test('limiters pace their queue, and keep its order', async () => {
  const [log, began] = [[], performance.now()];
  const work = (id) => async () => {
    log.push(id);
    await sleep(5);
    log.push(-id);
  };
  await Promise.all([1, 2, 3].map((id) => wasm.queued(dependency(work(id)))));
  assert.deepEqual(log, [1, -1, 2, -2, 3, -3]);
  assert.ok(performance.now() - began >= 40);
});

test('failures open the breaker of their key', async () => {
  const down = dependency(busy);
  assert.equal(newInstance().breaker('guarded'), 'Closed', 'it is listed before its first call');
  for (let call = 0; call < 2; call++) await assert.rejects(wasm.guarded('north', down));
  await fails(wasm.guarded('north', down), 'DependencyUnavailable');
  assert.equal(down.arrivals.length, 2);
  assert.equal(wasm.breaker('guarded'), 'Open');
  assert.equal(await wasm.guarded('south', dependency(answer)), 'answer');
});

test('a derived error is found inside a box', async () => {
  const flaky = dependency(busy, missing, answer);
  await fails(newInstance().boxed(flaky), 'not found');
  assert.equal(flaky.arrivals.length, 2);
});

test('a silent stream is resumed', async () => {
  assert.deepEqual([...(await wasm.resumed())], [1, 2, 3, 4]);
});

test('a blocking function serves its backoff', () => {
  const began = performance.now();
  assert.equal(wasm.blocking(), 2);
  assert.ok(performance.now() - began >= 20);
});

test('jitter differs between instances', () => {
  assert.notDeepEqual(newInstance().delays(), newInstance().delays());
});
