import { useMemo } from "preact/hooks";
import { hovered, type Owner } from "../charts/line_chart";
import { useZoom } from "../charts/zoom";
import type { Trial } from "../data/api";
import { useAnswer } from "../data/fetch";
import { ranked, type StudyData } from "../data/study";
import { naturalOrder, valueText, whole } from "../format";
import { listSetting, route, toggled, update } from "../route";
import { seriesColor, theme } from "../theme";
import { HistorySwitch, Select, Smoothing, Swatch, Toggle, ZoomState } from "../widgets";
import { exploitsOf, MetricFigure, ParamFigure, type Path, winnerPath } from "./figures";

const MAX_COLORED = 10;
const MAX_SHOWN = 512;

function toggleTrial(id: number): void {
  update({ trials: toggled(listSetting(route.value.query, "trials"), String(id)).join() });
}

function usePaths(data: StudyData, selected: string[], lineage: boolean, only: boolean) {
  const colors = theme.use();
  return useMemo(() => {
    const few = data.trials.length <= MAX_COLORED;
    const listed = ranked(data).filter(
      ({ id }, rank) => rank < MAX_SHOWN || selected.includes(String(id)),
    );
    const rows = listed.map((trial): [Trial, Path] => {
      const place = selected.indexOf(String(trial.id));
      const plain = place < 0 && (selected.length > 0 || !few);
      const segments = data.family.history(trial, lineage);
      const owner: Owner = {
        label: `Trial ${trial.id}`,
        color: plain ? colors.faint : seriesColor(colors, few ? trial.id : place),
        weight: plain ? "faint" : "normal",
        exploits: exploitsOf(segments),
        jumps: !lineage,
        pick: () => toggleTrial(trial.id),
      };
      return [trial, { owner, trial: trial.id, segments, lastStep: trial.step }];
    });
    const paths = rows
      .map(([, path]) => path)
      .filter(({ owner }) => !only || owner.weight !== "faint");
    const winner =
      data.winner.length > 0 && !only ? winnerPath(data.winner, colors.winner) : undefined;
    return { rows, winner, paths: winner ? [...paths, winner] : paths };
  }, [data.version, data.family, selected.join(), lineage, only, colors]);
}

function pointing({ label }: Owner) {
  const [on, off] = [() => hovered.set(label), () => hovered.set(undefined)];
  return { onMouseEnter: on, onFocus: on, onMouseLeave: off, onBlur: off };
}

export function Curves({ data }: { data: StudyData }) {
  const { study, family, trials, version } = data;
  const { query } = route.use();
  const selected = listSetting(query, "trials");
  const lineage = query.has("lineage");
  const zoom = useZoom(family.lastStep);
  const { rows, winner, paths } = usePaths(
    data,
    selected,
    lineage,
    query.has("only") && selected.length > 0,
  );

  const listed = useAnswer("metrics", { study: study.name }, version);
  const known = listed.data?.numbers ?? [];
  const objective = study.spec.metric;
  const usual = [`averaged/${objective}`, objective, "loss"].filter(
    (name) => name === objective || known.includes(name),
  );
  const metrics = [...new Set(query.has("metric") ? query.getAll("metric") : usual)];
  const others = known.filter((name) => !metrics.includes(name));
  others.sort((a, b) => Number(a.includes("/")) - Number(b.includes("/")) || naturalOrder(a, b));

  return (
    <div class="columns narrow">
      <section class="card" aria-busy={listed.stale}>
        <div class="toolbar">
          <HistorySwitch />
          <Smoothing />
          <Toggle setting="outliers">Fit outliers</Toggle>
          <Select
            label="Add a metric"
            value=""
            options={[["", "Add a metric…"], ...others.map((name) => [name, name] as const)]}
            onChange={(name) => update({ metric: [...metrics, name] })}
          />
          <ZoomState zoom={zoom} />
        </div>
        {metrics.map((metric) => (
          <MetricFigure
            key={metric}
            {...{ data, metric, paths, lineage, zoom }}
            height={metrics.length > 2 ? 170 : 210}
            onRemove={
              metrics.length > 1 ? () => update({ metric: toggled(metrics, metric) }) : undefined
            }
          />
        ))}
        {family.varied.map((name) => (
          <ParamFigure key={name} spec={study.spec} {...{ name, paths, zoom }} />
        ))}
      </section>
      <aside class="card sticky" aria-label="Trials">
        <div class="toolbar">
          {selected.length > 0 ? (
            <>
              <Toggle setting="only">Only selected</Toggle>
              <button class="push" onClick={() => update({ trials: undefined, only: false })}>
                Clear{" "}
              </button>
              <div>
                {rows
                  .filter(([{ id }]) => selected.includes(String(id)))
                  .map(([{ id }, { owner }]) => (
                    <button
                      key={id}
                      class="chip"
                      aria-label={`Deselect ${id}`}
                      onClick={owner.pick}
                      {...pointing(owner)}
                    >
                      <Swatch color={owner.color} /> {id}
                    </button>
                  ))}
              </div>
            </>
          ) : (
            <span class="hint">Select trials to compare</span>
          )}
        </div>
        <div class="legend">
          {winner && (
            <div class="winner" {...pointing(winner.owner)}>
              <Swatch color={winner.owner.color} /> Winner{" "}
              <span>{valueText(study.best?.score)}</span>
            </div>
          )}
          {rows.map(([trial, { owner }]) => (
            <button
              key={trial.id}
              aria-pressed={selected.includes(String(trial.id))}
              onClick={owner.pick}
              {...pointing(owner)}
            >
              <Swatch color={owner.color} /> {owner.label} <span>{valueText(trial.score)}</span>
            </button>
          ))}
          {rows.length < trials.length && (
            <p class="hint">
              The best {whole(rows.length)} of {whole(trials.length)}. Select others under Trials.
            </p>
          )}
        </div>
        <p class="key">
          <span>
            <i class="diamond" /> exploit
          </span>
          <span>
            <i class="cross">×</i> NaN or infinite
          </span>
        </p>
      </aside>
    </div>
  );
}
