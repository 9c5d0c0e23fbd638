// One history's norms and histograms, layer by layer, under its loss scale.
import { useMemo, useState } from "preact/hooks";
import { HistogramChart, type Layer, LAYER_GUTTER, NormChart } from "../charts/layer_charts";
import type { Zoom } from "../charts/plot";
import { pointsOf } from "../charts/points";
import { useZoom } from "../charts/zoom";
import type { Curve } from "../data/api";
import { useAnswer } from "../data/fetch";
import type { StudyData } from "../data/study";
import { naturalOrder, whole } from "../format";
import { numberSetting, route, type Settings, update } from "../route";
import { seriesColor, theme } from "../theme";
import { Figure, HistorySwitch, Notice, Ramp, Select, Switch, ZoomState } from "../widgets";
import { exploitsOf, MetricFigure, type Path, stepSettings, winnerPath } from "./figures";

const HISTOGRAMS_AT_A_TIME = 6;
const MAX_NAMED = 8;
const NONE: never[] = [];

/** A kind is the start of its histograms' names. */
const KINDS = [
  { key: "grad", title: "Gradients", prefix: "grad_hist/" },
  { key: "weight", title: "Weights", prefix: "weight_hist/" },
  { key: "other", title: "Other", prefix: "" },
];

const afterSlash = (name: string) => name.slice(name.indexOf("/") + 1);

function layersOf(norms: Curve[] = [], nonfinite: Curve[] = []): Layer[] {
  const counts = new Map(nonfinite.map((curve) => [afterSlash(curve.metric), pointsOf(curve)]));
  const layers = norms.map((curve): Layer => {
    const name = afterSlash(curve.metric);
    const points = pointsOf(curve);
    const odd = points.filter((point) => point.odd !== undefined);
    const counted = (counts.get(name) ?? []).filter(({ high }) => high > 0);
    // The two curves may be thinned differently.
    const nearest = ({ step }: { step: number }) =>
      points.reduce((a, b) => (Math.abs(b.step - step) < Math.abs(a.step - step) ? b : a)).step;
    const overflows = [...new Set([...odd, ...counted].map(nearest))].sort((a, b) => a - b);
    return { name, norms: points, overflows };
  });
  return layers.sort((a, b) => naturalOrder(a.name, b.name));
}

interface HistogramProps {
  title: string;
  settings: Settings;
  version: string;
  overflows: number[];
  zoom: Zoom;
}

function HistogramFigure({ title, settings, version, overflows, zoom }: HistogramProps) {
  const { data = NONE, stale, error } = useAnswer("histograms", settings, version);
  const tools = (
    <>
      {overflows[0] !== undefined && (
        <span class="badge failed">not finite at step {whole(overflows[0])}</span>
      )}
      {error && <span class="hint">{error}</span>}
    </>
  );
  return (
    <Figure title={title} tools={tools} busy={stale}>
      <HistogramChart name={title} histograms={data} {...{ overflows, zoom }} />
    </Figure>
  );
}

function usePath(
  { trials, family, winner, version }: StudyData,
  id: number | undefined,
  lineage: boolean,
) {
  const colors = theme.use();
  return useMemo((): Path[] => {
    const trial = trials[id ?? (winner.length > 0 ? -1 : 0)];
    if (!trial) return [winnerPath(winner, colors.winner)];
    const segments = family.history(trial, lineage);
    const style = { color: seriesColor(colors, 0), weight: "strong", jumps: !lineage } as const;
    const owner = { label: `Trial ${trial.id}`, exploits: exploitsOf(segments), ...style };
    return [{ owner, trial: trial.id, segments, lastStep: trial.step }];
  }, [family, version, id, lineage, colors]);
}

export function Layers({ data }: { data: StudyData }) {
  const { study, version } = data;
  const { query } = route.use();
  const [shown, setShown] = useState(HISTOGRAMS_AT_A_TIME);
  const zoom = useZoom(data.family.lastStep);
  const lineage = query.has("lineage");
  const paths = usePath(data, numberSetting(query, "trial"), lineage);
  const trial = paths[0]?.trial ?? 0;

  const known = useAnswer("metrics", { study: study.name }, version).data;
  const kindOf = (name: string) => KINDS.find(({ prefix }) => name.startsWith(prefix));
  const kinds = KINDS.filter((each) => known?.histograms.some((name) => kindOf(name) === each));
  const kind = kinds.find(({ key }) => key === query.get("kind")) ?? kinds[0];
  const history = { study: study.name, trials: trial, lineage, ...stepSettings(zoom.steps) };
  const byLayer = (what: string) =>
    useAnswer(
      "curves",
      kind && { ...history, metric: `${kind.key}_${what}/*`, stretches: 200 },
      version,
    );
  const [norms, nonfinite] = [byLayer("norm"), byLayer("nonfinite")];
  const layers = useMemo(() => layersOf(norms.data, nonfinite.data), [norms.data, nonfinite.data]);

  if (!known) return <div aria-busy />;
  if (!kind) {
    return (
      <Notice title="No histograms in this study">
        <p>
          The framework adapters record each layer's gradients and weights every{" "}
          <code>diagnostics_interval</code> steps. A loop of your own can call{" "}
          <code>segment.log_histogram()</code>.
        </p>
      </Notice>
    );
  }
  const overflowing = layers.filter(({ overflows }) => overflows.length > 0);
  overflowing.sort((a, b) => b.overflows.length - a.overflows.length);
  const overflowsOf = (name: string) =>
    overflowing.find((layer) => layer.name === name)?.overflows ?? NONE;
  const filter = query.get("layer") ?? "";
  const names = known.histograms
    .filter((name) => kindOf(name) === kind)
    .map((name) => name.slice(kind.prefix.length))
    .filter((name) => name.includes(filter))
    .sort((a, b) => overflowsOf(b).length - overflowsOf(a).length || naturalOrder(a, b));
  const pick = (layer: string) => update({ layer });

  return (
    <section class="card">
      <div class="toolbar">
        <Select
          label="History"
          value={String(trial)}
          options={[
            ...(data.winner.length > 0 ? [["best", "The winner's lineage"] as const] : []),
            ...data.trials.map(({ id }) => [String(id), `Trial ${id}`] as const),
          ]}
          onChange={(value) => update({ trial: value !== "best" && value })}
        />
        {trial !== "best" && <HistorySwitch />}
        <Switch
          label="Kind"
          value={kind.key}
          options={kinds.map(({ key, title }) => [key, title])}
          onChange={(key) => update({ kind: key })}
        />
        <input
          type="search"
          aria-label="Filter layers"
          placeholder="Filter layers"
          value={filter}
          onInput={(event) => pick(event.currentTarget.value)}
        />
        <ZoomState zoom={zoom} />
      </div>
      {overflowing.length > 0 && (
        <p class="banner bad inset" role="status">
          Not finite in{" "}
          {overflowing.slice(0, MAX_NAMED).map(({ name }) => (
            <button key={name} class="chip" onClick={() => pick(name)}>
              {name}
            </button>
          ))}
          {overflowing.length > MAX_NAMED && ` and ${overflowing.length - MAX_NAMED} more`}
        </p>
      )}
      {known.numbers.includes("loss_scale") && (
        <MetricFigure
          {...{ data, paths, lineage, zoom }}
          metric="loss_scale"
          height={104}
          gutter={LAYER_GUTTER}
          exact
        />
      )}
      {layers.length > 0 && (
        <Figure
          title="Norm by layer"
          busy={norms.stale || nonfinite.stale}
          tools={<Ramp low="small" high="large" />}
        >
          <NormChart {...{ layers, zoom, pick }} />
        </Figure>
      )}
      {names.slice(0, shown).map((name) => (
        <HistogramFigure
          key={kind.prefix + name}
          title={name}
          settings={{ ...history, metric: kind.prefix + name }}
          overflows={overflowsOf(name)}
          {...{ version, zoom }}
        />
      ))}
      {names.length === 0 && <p class="hint inset">No layer's name has this text in it.</p>}
      {names.length > shown && (
        <button class="more" onClick={() => setShown(shown + HISTOGRAMS_AT_A_TIME)}>
          Show more of the {whole(names.length)} layers
        </button>
      )}
    </section>
  );
}
