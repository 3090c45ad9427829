import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import { messageOf } from "../shared/util/text.ts";
import { registerOperator } from "./commands/commands.ts";
import { printError } from "./commands/terminal.ts";
import { registerDev } from "./dev.ts";
import { registerRelay } from "./relay/command.ts";

const program = new Command("berth")
  .description("Azure load balancers for Kubernetes Services")
  .version(manifest.version)
  .showHelpAfterError();
registerOperator(program);
registerDev(program);
registerRelay(program);

try {
  await program.parseAsync();
} catch (error) {
  printError(messageOf(error));
  process.exitCode = 1;
}
