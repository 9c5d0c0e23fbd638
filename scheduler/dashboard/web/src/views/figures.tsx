// Charts of metrics and of hyperparameters, as several views show them.
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { type Line, LineChart, type Owner } from "../charts/line_chart";
import type { Zoom } from "../charts/plot";
import { type Point, pointAt, pointsOf, spliced } from "../charts/points";
import { suitsLog } from "../charts/scale";
import { isZoomed } from "../charts/zoom";
import type { Curve, Spec } from "../data/api";
import { isCopy, type Segment } from "../data/family";
import { useAnswer, useSettled } from "../data/fetch";
import { isLogarithmic, type StudyData } from "../data/study";
import { naturalOrder } from "../format";
import { route, type Settings, toggled, update } from "../route";
import { Figure, useSmoothing } from "../widgets";

const STRETCHES = 500;
const NO_LINES: Line[] = [];

/** A trial's own history, or a lineage. */
export interface Path {
  owner: Owner;
  trial: Curve["trial"];
  segments: Segment[];
  lastStep: number;
}

export const exploitsOf = (segments: Segment[]): number[] =>
  segments.filter(isCopy).map(({ start }) => start);

export function winnerPath(
  segments: Segment[],
  color: string,
  label = "The winner's lineage",
): Path {
  const owner: Owner = {
    label,
    color,
    weight: "strong",
    exploits: exploitsOf(segments),
    jumps: false,
  };
  return { owner, trial: "best", segments, lastStep: segments.at(-1)?.end ?? 0 };
}

export const stepSettings = ([from, to]: Zoom["steps"]): Settings => ({
  from: Math.max(from, 1),
  to,
});

/** The points of each trial: coarse ones for all steps, and finer ones for those zoomed into. */
export function usePoints(settings: Settings | undefined, zoom: Zoom, version: string) {
  const within = (steps: Zoom["steps"]) =>
    settings && { ...settings, ...stepSettings(steps), stretches: STRETCHES };
  const coarse = useAnswer("curves", within(zoom.all), version);
  const zoomed = useAnswer("curves", isZoomed(zoom) ? within(zoom.steps) : undefined, version);
  const fine = zoomed.stale ? undefined : zoomed.data;
  const points = useMemo(() => {
    const found = new Map<Curve["trial"], Point[]>();
    const named = (curves: Curve[] = []) =>
      curves.filter(({ metric }) => metric === settings?.metric);
    for (const curve of named(coarse.data)) found.set(curve.trial, pointsOf(curve));
    for (const curve of named(fine)) {
      found.set(curve.trial, spliced(found.get(curve.trial) ?? [], pointsOf(curve), zoom.steps));
    }
    return found;
  }, [coarse.data, fine]);
  return {
    points,
    behind: coarse.behind || zoomed.behind,
    busy: coarse.stale || zoomed.stale,
    error: coarse.error ?? zoomed.error,
  };
}

/** The address lists the charts whose scale is not their usual one. */
export function useLogScale(name: string, usual: boolean): [boolean, ComponentChildren] {
  const flipped = route.use().query.getAll("log");
  const log = usual !== flipped.includes(name);
  const button = (
    <button
      class="small push"
      aria-label={`Log scale for ${name}`}
      aria-pressed={log}
      onClick={() => update({ log: toggled(flipped, name) })}
    >
      log
    </button>
  );
  return [log, button];
}

export function useUsualLog(metric: string, lines: Line[]): boolean {
  const means = () => lines.flatMap(({ points }) => points.map(({ mean }) => mean));
  return useMemo(() => suitsLog(metric, means()), [metric, lines]);
}

interface MetricProps {
  data: StudyData;
  metric: string;
  paths: Path[];
  lineage: boolean;
  zoom: Zoom;
  height: number;
  gutter?: number;
  /** Neither smoothed nor clipped. */
  exact?: boolean;
  onRemove?: () => void;
}

export function MetricFigure({
  data,
  metric,
  paths,
  lineage,
  exact = false,
  onRemove,
  ...chart
}: MetricProps) {
  // The winner is asked for by itself, and so has its full detail among any number of trials.
  const load = (best: boolean) => {
    const trials = paths.map(({ trial }) => trial).filter((trial) => (trial === "best") === best);
    const settings = { study: data.study.name, metric, lineage, trials: trials.sort().join() };
    return usePoints(trials.length > 0 ? settings : undefined, chart.zoom, data.version);
  };
  const [winner, others] = [load(true), load(false)];
  const lines =
    useSettled(
      winner.behind || others.behind,
      () =>
        paths.flatMap(({ owner, trial }): Line[] => {
          const points = (trial === "best" ? winner : others).points.get(trial);
          return points ? [{ owner, points }] : [];
        }),
      [paths, winner.points, others.points],
    ) ?? NO_LINES;
  const [log, logButton] = useLogScale(metric, useUsualLog(metric, lines));
  const smoothing = useSmoothing();
  const clip = !route.use().query.has("outliers");
  const busy = winner.busy || others.busy;
  const problem = winner.error ?? others.error ?? (!busy && lines.length === 0 && "No points yet");
  const tools = (
    <>
      {problem && <span class="hint">{problem}</span>}
      {logButton}
      {onRemove && (
        <button class="small" aria-label={`Remove ${metric}`} onClick={onRemove}>
          ×
        </button>
      )}
    </>
  );
  return (
    <Figure title={metric} tools={tools} busy={busy}>
      <LineChart
        title={metric}
        {...{ lines, log }}
        {...chart}
        {...(exact ? {} : { smoothing, clip })}
      />
    </Figure>
  );
}

interface ParamProps {
  spec: Spec;
  name: string;
  paths: Path[];
  zoom: Zoom;
}

export function ParamFigure({ spec, name, paths, zoom }: ParamProps) {
  const { lines, labels } = useMemo(() => {
    const values = paths.flatMap(({ segments }) =>
      segments.flatMap(({ params }) => params[name] ?? []),
    );
    const numeric = values.every((value) => typeof value === "number");
    const labels = numeric ? undefined : [...new Set(values.map(String))].sort(naturalOrder);
    const lines = paths.map(({ owner, segments, lastStep }): Line => {
      const points = segments.flatMap(({ params, start, end }) => {
        const value = labels ? labels.indexOf(String(params[name])) : Number(params[name]);
        // Half a step keeps a value's start apart from the end of the one before.
        return [pointAt(start + 0.5, value), pointAt(Math.min(end, lastStep), value)];
      });
      return { owner, points, held: true };
    });
    return { lines, labels };
  }, [paths, name]);
  const [log, logButton] = useLogScale(name, isLogarithmic(spec, name));
  return (
    <Figure title={name} tools={!labels && logButton}>
      <LineChart title={name} height={104} {...{ lines, labels, zoom, log }} />
    </Figure>
  );
}
