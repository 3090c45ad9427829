// `npm run simulate`: many seeds of the simulation, on every core.
import { availableParallelism } from "node:os";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { Command } from "commander";
import { wholeNumber } from "../cli/arguments.ts";
import { type Result, simulate } from "../sandbox/simulation/simulate.ts";

interface Options {
  from: number;
  seeds: number;
  jobs: number;
  trace: number;
}

const whole = wholeNumber(0, 1e9);

async function work({ from, seeds, jobs, trace, job }: Options & { job: number }): Promise<void> {
  for (let seed = from + job; seed < from + seeds; seed += jobs)
    parentPort?.postMessage(await simulate(seed, { traceLines: trace }));
}

async function main(): Promise<void> {
  const options = new Command("npm run simulate --")
    .option("--from <seed>", "the first seed", whole, 1)
    .option("--seeds <count>", "how many to run", whole, 5000)
    .option("--jobs <count>", "threads", wholeNumber(1, 256), availableParallelism())
    .option("--trace <lines>", "how much of a failure's trace to print", whole, 40)
    .parse()
    .opts<Options>();
  const started = performance.now();
  const totals = new Map<string, number>();
  const failed: number[] = [];
  let done = 0;
  const record = ({ seed, counts, failure }: Result): void => {
    for (const [what, count] of counts) totals.set(what, (totals.get(what) ?? 0) + count);
    if (failure !== undefined) failed.push(seed);
    if (failure !== undefined) console.log(options.trace > 0 ? `${failure}\n` : failure.split("\n")[0]);
    if (++done % 500 === 0) console.error(`${done} seeds, ${failed.length} failed`);
  };
  const { jobs } = options;
  const workers = Array.from(
    { length: jobs },
    (_, job) => new Worker(import.meta.filename, { workerData: { ...options, job } }),
  );
  await Promise.all(
    workers.map(
      (worker) =>
        new Promise((resolve, reject) => worker.on("message", record).on("exit", resolve).on("error", reject)),
    ),
  );

  for (const [what, count] of [...totals].sort(([a], [b]) => a.localeCompare(b)))
    console.log(`${String(count).padStart(8)}  ${what}`);
  console.log(
    `${done - failed.length} of ${options.seeds} seeds passed in ${Math.round((performance.now() - started) / 1000)} s.`,
  );
  if (failed.length > 0)
    console.log(`Run one again with: npm run simulate -- --from ${failed[0]} --seeds 1 --trace 400`);
  process.exitCode = done - failed.length === options.seeds ? 0 : 1;
}

await (isMainThread ? main() : work(workerData as Options & { job: number }));
