import { extent, linear, logarithm, shareOf } from "../charts/scale";
import type { Trial } from "../data/api";
import { isCopy, paramNames } from "../data/family";
import { isLogarithmic, ranked, type StudyData } from "../data/study";
import { valueText, whole } from "../format";
import { href, listSetting, route, toggled, update } from "../route";
import { type Column, Comparison, Table } from "../table";
import { Badge } from "../widgets";

function paramColumn({ study, trials }: StudyData, name: string): Column<Trial> {
  const place = isLogarithmic(study.spec, name) ? logarithm : linear;
  const range = extent(trials.map(({ params }) => place(Number(params[name]))));
  const numeric = trials.every(({ params }) => typeof params[name] === "number");
  return {
    title: name,
    key: `param.${name}`,
    numeric,
    value: ({ params }) => params[name],
    cell: ({ params }) => (
      <>
        {valueText(params[name])}
        {numeric && range[0] < range[1] && (
          <span class="gauge">
            <i style={{ left: `${100 * shareOf(place(Number(params[name])), range)}%` }} />
          </span>
        )}
      </>
    ),
  };
}

export function Trials({ data }: { data: StudyData }) {
  const { study, trials, family } = data;
  const selected = listSetting(route.use().query, "trials");
  const names = paramNames(trials[0]?.params ?? {});
  const copies = (trial: Trial) => family.history(trial, false).filter(isCopy).length;
  const link = (trial: Trial) =>
    href(["study", study.name, "tree"], { segment: family.history(trial, false).at(-1)?.id });
  const columns: Column<Trial>[] = [
    {
      title: "Trial",
      value: ({ id }) => id,
      cell: (trial) => (
        <>
          <a href={link(trial)}>Trial {trial.id}</a>{" "}
          {trial.id === study.best?.trial && <Badge state="winner" />}
        </>
      ),
    },
    {
      title: "State",
      value: ({ state }) => state,
      cell: ({ state, reason }) => (
        <span title={reason}>
          <Badge state={state} />
        </span>
      ),
    },
    { title: "Step", numeric: true, value: ({ step }) => step, cell: ({ step }) => whole(step) },
    {
      title: study.spec.metric,
      key: "score",
      numeric: true,
      value: ({ score }) => (typeof score === "number" ? score : undefined),
      cell: ({ score }) => <b class={typeof score === "string" ? "bad" : ""}>{valueText(score)}</b>,
    },
    { title: "Exploits", numeric: true, value: copies, cell: copies },
    ...names.map((name) => paramColumn(data, name)),
  ];

  const compared = selected.flatMap((id) => trials[Number(id)] ?? []);
  const row = (title: string, cell: (trial: Trial) => string): [string, string[]] => [
    title,
    compared.map(cell),
  ];
  const weights = (trial: Trial) =>
    family
      .history(trial, true)
      .filter((segment) => !segment.parent || isCopy(segment))
      .map((segment) => segment.trial)
      .join(" → ");
  return (
    <div class={compared.length > 0 ? "columns" : ""}>
      <Table
        label="Trials"
        rows={ranked(data)}
        columns={columns}
        name={({ id }) => String(id)}
        selected={selected}
        onSelect={(id) => update({ trials: toggled(selected, id).join() })}
      />
      {compared.length > 0 && (
        <aside class="sticky stack">
          <Comparison
            heads={compared.map(({ id }) => `Trial ${id}`)}
            rows={[
              row(study.spec.metric, ({ score }) => valueText(score)),
              row("step", ({ step }) => whole(step)),
              ...names.map((name) => row(name, ({ params }) => valueText(params[name]))),
              row("lineage", weights),
            ]}
          />
          <a
            class="button"
            href={href(["study", study.name, "curves"], { trials: selected.join(), only: true })}
          >
            Compare their curves
          </a>
        </aside>
      )}
    </div>
  );
}
