import type { Study } from "../data/api";
import { useAnswer } from "../data/fetch";
import { secondsLeft, stateOf } from "../data/study";
import { duration, valueText } from "../format";
import { href, listSetting, route, toggled, update } from "../route";
import { type Column, Table } from "../table";
import { Badge, Failure, Notice, StudyProgress } from "../widgets";

function columns(live: boolean): Column<Study>[] {
  const time = (title: string, value: (study: Study) => number | undefined): Column<Study> => ({
    title,
    value,
    numeric: true,
    cell: (study) => {
      const seconds = value(study);
      return seconds === undefined ? "–" : duration(seconds);
    },
  });
  return [
    {
      title: "Study",
      value: ({ name }) => name,
      cell: ({ name }) => <a href={href(["study", name])}>{name}</a>,
    },
    {
      title: "State",
      value: (study) => stateOf(study, live),
      cell: (study) => <Badge state={stateOf(study, live)} />,
    },
    {
      title: "Progress",
      value: (study) => study.trained_steps / study.planned_steps || 0,
      cell: (study) => <StudyProgress study={study} />,
    },
    { title: "Algorithm", value: ({ spec }) => spec.algorithm, cell: ({ spec }) => spec.algorithm },
    {
      title: "Best score",
      numeric: true,
      value: ({ best }) => best?.score,
      cell: ({ best, spec }) => (
        <>
          <span class="hint">{spec.metric}</span> <b>{valueText(best?.score)}</b>
        </>
      ),
    },
    time("Time left", (study) => secondsLeft(study, live)),
    time("Run time", (study) => study.active_seconds),
    {
      title: "Created",
      numeric: true,
      value: (study) => Date.parse(study.create_time),
      cell: (study) =>
        new Date(study.create_time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    },
  ];
}

export function Studies() {
  const selected = listSetting(route.use().query, "studies");
  const { data, error } = useAnswer("studies", {});
  if (!data) return error === undefined ? <div aria-busy /> : <Failure error={error} />;
  if (data.studies.length === 0) {
    return (
      <Notice title="No studies yet">
        <p>
          Start one with <code>lineal run job.yaml</code>, and it appears here.
        </p>
      </Notice>
    );
  }
  return (
    <>
      <div class="heading">
        <h1>Studies</h1>
        {selected.length > 1 ? (
          <a class="button push" href={href(["compare"], { studies: selected.join() })}>
            Compare {selected.length} studies
          </a>
        ) : (
          <span class="hint push">Select studies to compare them</span>
        )}
      </div>
      <Table
        label="Studies"
        rows={data.studies.toReversed()}
        columns={columns(data.live)}
        name={({ name }) => name}
        selected={selected}
        onSelect={(name) => update({ studies: toggled(selected, name).join() })}
      />
    </>
  );
}
