// `berth relay` without the other commands: the one file in the relay's image.
import { Command } from "commander";
import { messageOf } from "../../shared/util/text.ts";
import { registerRelay } from "./command.ts";

const program = new Command("berth");
registerRelay(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
