// Studies side by side: their settings, what their compute bought, and their winners.
import { useCallback, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { type Line, LineChart } from "../charts/line_chart";
import type { Zoom } from "../charts/plot";
import { type Point, pointAt } from "../charts/points";
import type { Range } from "../charts/scale";
import { useZoom } from "../charts/zoom";
import { paramNames } from "../data/family";
import { badness, stateOf, type StudyData, useStudy } from "../data/study";
import { duration, valueText, whole } from "../format";
import { href, listSetting, route } from "../route";
import { Comparison } from "../table";
import { seriesColor, theme } from "../theme";
import { Figure, Notice, Smoothing, Swatch, useSmoothing, ZoomState } from "../widgets";
import { ParamFigure, useLogScale, usePoints, useUsualLog, winnerPath } from "./figures";

interface Loaded {
  data?: StudyData;
  error?: string;
  /** Of the winner's lineage. */
  scores?: Point[];
  losses?: Point[];
}

/** Hooks cannot be called in a loop, so each study has one of these. */
function Loader(props: {
  name: string;
  zoom: Zoom;
  report: (name: string, loaded: Loaded) => void;
}) {
  const { data, error } = useStudy(props.name);
  const points = (metric = "") => {
    const settings = data?.study.best && { study: props.name, metric, trials: "best" };
    return usePoints(settings, props.zoom, data?.version ?? "").points.get("best");
  };
  const [scores, losses] = [points(data?.study.spec.metric), points("loss")];
  useLayoutEffect(
    () => props.report(props.name, { data, error, scores, losses }),
    [data, error, scores, losses],
  );
  return null;
}

/** The best score so far, over the steps that all trials have trained. */
function bestOverCompute({ family, study: { spec } }: StudyData): Point[] {
  const points = [];
  let [steps, best] = [0, NaN];
  for (const { state, start, end, scores } of family.segments) {
    if (state !== "committed") continue;
    steps += end - start;
    if (!Number.isNaN(best)) points.push(pointAt(steps - 0.5, best));
    for (const score of scores) if (badness(spec, score) < badness(spec, best)) best = score;
    if (!Number.isNaN(best)) points.push(pointAt(steps, best));
  }
  return points;
}

function Lines({ title, lines, zoom }: { title: string; lines: Line[]; zoom: Zoom }) {
  const [log, logButton] = useLogScale(title, useUsualLog(title, lines));
  const smoothing = useSmoothing() * Number(!lines[0]?.held);
  return (
    <Figure title={title} tools={logButton}>
      <LineChart height={190} clip {...{ title, lines, zoom, log, smoothing }} />
    </Figure>
  );
}

function settingRows(studies: StudyData[]): [string, string[]][] {
  const row = (title: string, cell: (data: StudyData) => string): [string, string[]] => [
    title,
    studies.map(cell),
  ];
  const last = ({ winner }: StudyData) => winner.at(-1)?.params ?? {};
  const names = paramNames(
    Object.fromEntries(studies.flatMap((data) => Object.entries(last(data)))),
  );
  return [
    row("state", ({ study, live }) => stateOf(study, live)),
    row("algorithm", ({ study }) => study.spec.algorithm),
    row("trials", ({ trials }) => whole(trials.length)),
    row("seed", ({ study }) => String(study.spec.seed)),
    row("steps trained", ({ study }) => whole(study.trained_steps)),
    row("run time", ({ study }) => duration(study.active_seconds)),
    row("metric", ({ study }) => `${study.spec.mode} ${study.spec.metric}`),
    row("best score", ({ study }) => valueText(study.best?.score)),
    ...names.map((name) => row(name, (data) => valueText(last(data)[name]))),
  ];
}

export function Compare() {
  const names = [...new Set(listSetting(route.use().query, "studies"))];
  const colors = theme.use();
  const [loaded, setLoaded] = useState(new Map<string, Loaded>());
  const report = useCallback(
    (name: string, one: Loaded) => setLoaded((old) => new Map(old).set(name, one)),
    [],
  );
  const shown = useMemo(
    () =>
      names.flatMap((name, index) => {
        const { data, scores = [], losses = [] } = loaded.get(name) ?? {};
        if (!data) return [];
        const path = winnerPath(data.winner, seriesColor(colors, index), name);
        return [{ data, path, scores, losses, compute: bestOverCompute(data) }];
      }),
    [loaded, names.join(), colors],
  );
  const zoom = useZoom(Math.max(1, ...shown.map(({ data }) => data.family.lastStep)));
  const [computeRange, setComputeRange] = useState<Range>();
  const allCompute: Range = [0, Math.max(1, ...shown.map(({ data }) => data.study.trained_steps))];
  const lines = useMemo(() => {
    const of = (key: "scores" | "losses") =>
      shown.map((each) => ({ owner: each.path.owner, points: each[key] }));
    const compute = shown.map(({ path, compute }) => ({
      owner: { ...path.owner, exploits: [] },
      points: compute,
      held: true,
    }));
    return {
      scores: of("scores"),
      losses: of("losses"),
      compute,
      paths: shown.map(({ path }) => path),
    };
  }, [shown]);

  if (names.length === 0) {
    return (
      <Notice title="Nothing to compare">
        <p>
          Select some <a href="#/">studies</a> first.
        </p>
      </Notice>
    );
  }
  const metric = [...new Set(shown.map(({ data }) => data.study.spec.metric))].join(", ");
  const spec = shown[0]?.data.study.spec;
  return (
    <>
      <div class="heading">
        <h1>Compare studies</h1>
      </div>
      {names.map((name) => (
        <div key={name}>
          <Loader {...{ name, zoom, report }} />
          {loaded.get(name)?.error && <p class="banner bad">{loaded.get(name)?.error}</p>}
        </div>
      ))}
      {spec && (
        <div class="columns wide">
          <div class="stack">
            <section class="card">
              <Lines
                title={`Best ${metric}, over the steps of all trials`}
                lines={lines.compute}
                zoom={{ all: allCompute, steps: computeRange ?? allCompute, set: setComputeRange }}
              />
            </section>
            <section class="card">
              <div class="toolbar">
                <h2>The winners' lineages</h2>
                <Smoothing />
                <ZoomState zoom={zoom} />
              </div>
              <Lines title={metric} lines={lines.scores} zoom={zoom} />
              {metric !== "loss" && lines.losses.some(({ points }) => points.length > 0) && (
                <Lines title="loss" lines={lines.losses} zoom={zoom} />
              )}
              {[...new Set(shown.flatMap(({ data }) => data.family.varied))].map((name) => (
                <ParamFigure key={name} paths={lines.paths} {...{ spec, name, zoom }} />
              ))}
            </section>
          </div>
          <aside class="sticky">
            <Comparison
              heads={shown.map(({ path: { owner } }) => (
                <a key={owner.label} href={href(["study", owner.label])}>
                  <Swatch color={owner.color} /> {owner.label}
                </a>
              ))}
              rows={settingRows(shown.map(({ data }) => data))}
            />
          </aside>
        </div>
      )}
    </>
  );
}
