// The edits that a simulated operator makes to the configuration file. Each restarts the hosts.
import { same } from "../arm/json.ts";
import { allowChanges } from "./edits.ts";
import type { ConfigurationEntry, Scenario, SimulatedService } from "./scenario.ts";

export function editConfiguration(scenario: Scenario): void {
  const { rng, configurations, world } = scenario;
  const clusterName = rng.pick(Object.keys(configurations));
  const listed = configurations[clusterName]!;
  if (listed.length === 0) return;
  const entry = rng.pick(scenario.possibleConfigurations(clusterName));
  const current = listed.find(({ name }) => same(name, entry.name));
  const others = listed.filter((one) => one !== current);
  // A Service that no selector matches must have somewhere to go.
  const removable = others.some(({ serviceLabelSelector }) => serviceLabelSelector === undefined);
  const edit = current ? rng.pick(["letter case", "maxRules", ...(removable ? ["remove", "remove"] : [])]) : "add";

  if (current === undefined) listed.push(entry);
  else if (edit === "remove") configurations[clusterName] = others;
  else if (edit === "maxRules") current.maxRules = rng.between(1, current.maxRules);
  else current.name = current.name === entry.name ? entry.name.toUpperCase() : entry.name;
  if (edit === "add" || edit === "remove")
    for (const service of scenario.services) if (service.clusterName === clusterName) allowMove(service, entry);
  scenario.count(`configuration edit: ${edit}`);
  scenario.note(`${clusterName} configuration: ${edit} ${entry.name} ${edit === "maxRules" ? current?.maxRules : ""}`);
  world.start(scenario.configurationFile());
}

/** Only the Services on a configuration that comes or goes may move, and those that its selector matches. */
function allowMove(service: SimulatedService, { name, serviceLabelSelector }: ConfigurationEntry): void {
  const { served, history } = service;
  const selected = serviceLabelSelector !== undefined && history.some(({ gold }) => gold);
  if (!selected && !same(served?.configuration, name)) return;
  const working = service.mayGoDown ? service.mustServeAgain : served;
  allowChanges(service, ["place", "downtime"]);
  service.mustServeAgain = working;
}
