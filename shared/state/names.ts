// Azure ignores letter case in names, but records are keyed and compared by exact text. So each configured name keeps
// the spelling that it first had, and a change of case in the configuration changes nothing.
import { configurationOf } from "../azure/names.ts";
import type { ClusterConfig } from "../config/config.ts";
import { equal, sortedSet } from "../util/data.ts";
import { sameName } from "../util/text.ts";
import { stateFrom } from "./codec/state.ts";
import type { RecordedNames, State } from "./documents.ts";
import { ownedDestinations } from "./records.ts";

const AZURE_SETTINGS = [
  "resourceGroup",
  "loadBalancerResourceGroup",
  "vnetName",
  "vnetResourceGroup",
  "subnetName",
  "securityGroupName",
  "securityGroupResourceGroup",
  "privateLinkServiceResourceGroup",
] as const;

type Setting = (typeof AZURE_SETTINGS)[number] | "clusterName" | "configuration";
type Spellings = RecordedNames["spellings"];

function mapNames(config: ClusterConfig, spell: (setting: Setting, name: string) => string): ClusterConfig {
  const clusterName = spell("clusterName", config.clusterName);
  const azure = Object.fromEntries(AZURE_SETTINGS.map((setting) => [setting, spell(setting, config.azure[setting])]));
  return {
    ...config,
    clusterName,
    securityRulePrefix: config.mode === "beside" ? clusterName : config.securityRulePrefix,
    configurations: config.configurations.map((one) => ({ ...one, name: spell("configuration", one.name) })),
    azure: { ...config.azure, ...azure },
  };
}

function findSpelling(spellings: Spellings | undefined, setting: Setting, name: string): string | undefined {
  const known = spellings?.[setting] ?? [];
  return known.includes(name) ? name : known.find((other) => sameName(other, name));
}

/** Returns the same object if it is already spelt as the records are. */
export function respell(config: ClusterConfig, { spellings }: RecordedNames): ClusterConfig {
  const respelt = mapNames(config, (setting, name) => findSpelling(spellings, setting, name) ?? name);
  return equal(respelt, config) ? config : respelt;
}

/** The spellings that the other rows use, for tables that have no row of names yet. */
function spellingsInUse({ registration, backends, services, writers }: State): Spellings {
  const records = [...services.values()];
  const subnets = records
    .flatMap(({ claim }) => claim.intent?.loadBalancer.frontends ?? [])
    .flatMap(({ subnet }) => (subnet === undefined ? [] : [subnet.split("/")]));
  const segment = (index: number): string[] => subnets.flatMap((id) => id[index] ?? []);
  const assigned = records.flatMap(({ assignment }) => assignment?.configuration ?? []);
  return {
    ...Object.fromEntries(Object.entries(registration?.identity ?? {}).map(([setting, name]) => [setting, [name]])),
    configuration: [...assigned, ...(backends?.active ?? []), ...[...writers.balancers.keys()].map(configurationOf)],
    vnetResourceGroup: segment(4),
    vnetName: segment(8),
    subnetName: segment(10),
  };
}

/** The names on record, with whatever this configuration adds to them. */
export function namesFor(config: ClusterConfig, state: State, now: number): RecordedNames {
  const { names } = state;
  const inUse = names === undefined ? spellingsInUse(state) : undefined;
  const spellings = { ...names?.spellings };
  const { azure, securityRules } = mapNames(config, (setting, name) => {
    const recorded = findSpelling(spellings, setting, name);
    if (recorded !== undefined) return recorded;
    const spelling = findSpelling(inUse, setting, name) ?? name;
    spellings[setting] = [...(spellings[setting] ?? []), spelling];
    return spelling;
  });

  const previous = names?.securityGroup;
  const securityGroup = securityRules === "managed" ? azure.securityGroupName : previous;
  const formerSecurityGroups = (names?.formerSecurityGroups ?? []).filter(({ name }) => name !== securityGroup);
  if (previous !== undefined && previous !== securityGroup)
    formerSecurityGroups.push({
      name: previous,
      leftAt: now,
      destinations: sortedSet(ownedDestinations([...state.services.values()])),
    });
  return { spellings, securityGroup, formerSecurityGroups };
}

/** Whether `namesFor` would add nothing. It needs only the one row. */
export function coversConfig(names: RecordedNames, config: ClusterConfig): boolean {
  return equal(names, namesFor(config, { ...stateFrom([]), names }, 0));
}

export function recordedConfig(config: ClusterConfig, state: State): ClusterConfig {
  return respell(config, namesFor(config, state, 0));
}
