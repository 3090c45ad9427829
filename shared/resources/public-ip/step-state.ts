// Every public IP's ledger, and their way back into the table.
import type { PublicIp } from "../../azure/resources.ts";
import type { Run } from "../../ports.ts";
import { momentOf } from "../../runner/records.ts";
import { putDocument } from "../../state/codec/documents.ts";
import { mergeApplied } from "../../state/codec/service-row.ts";
import type { State } from "../../state/documents.ts";
import type { ServiceRecord } from "../../state/records.ts";
import type { PublicIpSpec } from "../../state/specs.ts";
import type { WaveState, WriterState } from "../../state/writer-state.ts";
import { equal } from "../../util/json.ts";
import type { Write } from "../../writer/decide.ts";
import { isBehind, partiesOf } from "../../writer/items.ts";
import { Ledger } from "../../writer/writer.ts";
import { addressWriter } from "../writers.ts";

export interface Account {
  key: string;
  ledger: Ledger<PublicIpSpec>;
  live?: PublicIp | undefined;
  write?: Write<PublicIp> | undefined;
}

export class AddressBooks {
  readonly accounts: Account[];
  readonly balancers: string[];
  readonly memo: WaveState;
  readonly touched = new Set<string>();
  readonly now: number;
  readonly #run: Run;
  readonly #recheck: Set<string>;
  readonly #entries = new Map<string, ServiceRecord["publicIps"]>();
  readonly #state: State;
  readonly #wants = new Map<string, PublicIpSpec | null>();
  #stored: WaveState;

  constructor(run: Run, state: State) {
    const { addresses, balancers } = partiesOf(state.services.values(), run.config);
    this.#run = run;
    this.#state = state;
    this.#stored = state.address ?? {};
    this.now = run.clock.now();
    this.balancers = [...balancers.keys()];
    this.memo = {
      ...this.#stored,
      driftReportAt: state.driftReport?.changed.length ? state.driftReport.at : this.#stored.driftReportAt,
    };
    const suspects = state.driftReport?.at === this.#stored.driftReportAt ? [] : (state.driftReport?.changed ?? []);
    this.#recheck = new Set([...(this.memo.recheck ?? []), ...suspects].filter((key) => addresses.has(key)));
    this.accounts = [...new Set([...addresses.keys(), ...Object.keys(this.memo.ips ?? {})])].map((key) => {
      const parties = addresses.get(key) ?? [];
      for (const { record, want } of parties) this.#wants.set(`${key} ${record.name}`, want);
      return {
        key,
        ledger: new Ledger(addressWriter(run.config, key, parties), this.memo.ips?.[key], parties, momentOf(run)),
      };
    });
  }

  wantOf(key: string, { name }: ServiceRecord): PublicIpSpec | null | undefined {
    return this.#wants.get(`${key} ${name}`);
  }

  checked(key: string): void {
    this.#recheck.delete(key);
  }

  isDue({ key, ledger }: Account): boolean {
    const { pending: flight, review, backoffs: gates } = ledger.memo;
    if (!ledger.isOpen("read")) return false;
    if (flight?.operation !== undefined) return flight.operation.pollAt <= this.now;
    if (ledger.parties.length === 0 || !ledger.isOpen("write")) return false;
    return (
      Boolean(flight ?? review ?? gates) ||
      this.#recheck.has(key) ||
      ledger.parties.some((party) => isBehind(party, this.now))
    );
  }

  async save(): Promise<void> {
    const changed = new Set<string>();
    const ips: Record<string, WriterState> = {};
    for (const { key, ledger } of this.accounts) {
      for (const [service, entry] of ledger.changed) {
        const { [key]: _, ...others } =
          this.#entries.get(service) ?? this.#state.services.get(service)?.publicIps ?? {};
        this.#entries.set(service, entry === undefined ? others : { ...others, [key]: entry });
        changed.add(service);
      }
      ledger.changed.clear();
      const inUse =
        ledger.memo.pending?.operation !== undefined || ledger.parties.some(({ entry, want }) => entry ?? want);
      if (inUse && !equal(ledger.memo, {})) ips[key] = { ...ledger.memo };
    }
    Object.assign(this.memo, {
      ips: Object.keys(ips).length > 0 ? ips : undefined,
      recheck: this.#recheck.size > 0 ? [...this.#recheck] : undefined,
    });
    const records = [...changed].map((service) => mergeApplied(service, "publicIps", this.#entries.get(service)!, []));
    await this.#run.commit([
      ...records,
      ...(equal(this.memo, this.#stored) ? [] : [putDocument("address", this.memo)]),
    ]);
    this.#stored = { ...this.memo };
    for (const service of changed) this.touched.add(service);
  }
}
