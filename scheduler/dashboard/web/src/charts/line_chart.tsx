import { useCallback, useMemo } from "preact/hooks";
import { counted, short, whole } from "../format";
import { Store } from "../store";
import type { Theme } from "../theme";
import { cross, diamond, dot, draw } from "./marks";
import { type Frame, type Hit, type Painter, Plot, type Zoom } from "./plot";
import { pieces, type Point, smooth, spikesOf } from "./points";
import {
  clamp,
  extent,
  labelScale,
  linear,
  logarithm,
  numberScale,
  withoutOutliers,
} from "./scale";

/** Whose line it is, which is the same in all charts of a view. */
export interface Owner {
  label: string;
  color: string;
  weight: "faint" | "normal" | "strong";
  /** The steps after which it took another trial's weights. */
  exploits: number[];
  /** Its line starts anew at an exploit, as an own history does. */
  jumps: boolean;
  pick?: () => void;
}

export interface Line {
  owner: Owner;
  points: Point[];
  /** A value holds from one point to the next. */
  held?: boolean;
}

interface Drawn extends Line {
  /** Between the exploits. */
  pieces: Point[][];

  spikes: Set<Point>;
}

/** The label of the owner that the pointer is on. */
export const hovered = new Store<string | undefined>(undefined);

/** In the order of painting. */
const WEIGHTS = {
  faint: { width: 1, alpha: 0.5, mark: 2 },
  normal: { width: 1.4, alpha: 0.95, mark: 4 },
  strong: { width: 2.6, alpha: 1, mark: 5 },
};
const ODD_Y = 6;
const REACH_PIXELS = 24;
const MAX_BANDS = 12;

function prepare(line: Line, reach: number): Drawn {
  const points = line.points.map((point) => ({ ...point }));
  const cut = pieces(points, line.owner.exploits);
  const spikes = new Set(cut.flatMap(spikesOf));
  if (reach > 0)
    for (const piece of line.owner.jumps ? cut : [points]) smooth(piece, reach, spikes);
  return { ...line, points, pieces: cut, spikes };
}

/** `crowd` counts the lines of its weight, and is 0 for one that is painted over the others. */
function paintLine(
  ctx: CanvasRenderingContext2D,
  frame: Frame,
  colors: Theme,
  line: Drawn,
  crowd: number,
) {
  const { x, y, width } = frame;
  const { color, jumps, weight } = line.owner;
  const pen = { ...WEIGHTS[weight] };
  if (weight === "faint") pen.alpha = clamp(3 / Math.sqrt(crowd), 0.15, pen.alpha);
  const band =
    crowd > 0 && !line.held && (weight === "strong" || (weight === "normal" && crowd <= MAX_BANDS));
  const runs: Point[][] = [];
  for (const piece of jumps ? line.pieces : [line.points]) {
    runs.push([]);
    for (const point of piece) {
      if (Number.isNaN(y(point.value))) runs.push([]);
      else runs.at(-1)?.push(point);
    }
  }
  const eachRun = (trace: (run: Point[]) => void) => () => {
    for (const run of runs) {
      if (run[0]) ctx.moveTo(x(run[0].step), y(run[0].value));
      trace(run);
    }
  };
  const along = (run: Point[], key: "value" | "low" | "high") => {
    for (const point of run) ctx.lineTo(x(point.step), y(point[key]));
  };
  const stroke = { stroke: color, alpha: pen.alpha };
  if (band) {
    const area = eachRun((run) => {
      along(run, "high");
      along(run.toReversed(), "low");
    });
    draw(ctx, { fill: color, alpha: weight === "strong" ? 0.16 : 0.08 }, area);
  }
  draw(ctx, { ...stroke, alpha: 0.7 }, () => {
    for (const { step, low, high, value } of line.spikes) {
      ctx.moveTo(x(step), y(Math.min(low, value)) || y(value));
      ctx.lineTo(x(step), y(Math.max(high, value)));
    }
  });
  const curve = eachRun((run) => along(run, "value"));
  if (weight === "strong") draw(ctx, { stroke: colors.surface, width: 5, alpha: 0.7 }, curve);
  draw(ctx, { ...stroke, width: pen.width }, curve);

  const sparse = !line.held && line.points.length < width / 25;
  draw(ctx, { fill: color, alpha: pen.alpha }, () => {
    for (const run of runs.filter(({ length }) => length === 1 || (sparse && weight !== "faint"))) {
      for (const { step, value } of run) dot(ctx, x(step), y(value), pen.width + 0.6);
    }
  });
  const ends = line.pieces.slice(0, -1).map((piece) => piece.at(-1));
  draw(ctx, { ...stroke, alpha: pen.alpha * 0.55, dash: weight === "faint" ? [] : [3, 3] }, () => {
    ends.forEach((end, index) => {
      const start = line.pieces[index + 1]?.[0];
      if (!jumps || !end || !start || Number.isNaN(y(end.value) + y(start.value))) return;
      ctx.moveTo(x(end.step), y(end.value));
      ctx.lineTo(x(start.step), y(start.value));
    });
  });
  draw(ctx, { ...stroke, fill: colors.surface, width: Math.min(pen.width, 2) }, () => {
    for (const end of ends) if (end) diamond(ctx, x(end.step), y(end.value), pen.mark);
  });
}

function paintOdd(ctx: CanvasRenderingContext2D, { x }: Frame, colors: Theme, lines: Drawn[]) {
  const odd = lines.flatMap(({ points }) => points.filter((point) => point.odd !== undefined));
  let taken = -Infinity;
  draw(ctx, { stroke: colors.danger, width: 1.6 }, () => {
    for (const at of Float64Array.from(odd, ({ step }) => x(step)).sort()) {
      if (at > taken + 8) cross(ctx, (taken = at), ODD_Y, 3);
    }
  });
}

/** The point that the pointer is nearest to, and how far it is from the line or the mark there. */
function nearest(points: Point[], frame: Frame, x: number, y: number): [Point, number] | undefined {
  const step = frame.stepAt(x);
  const index = points.findIndex((point) => point.step >= step);
  const after = points.at(index);
  if (!after) return undefined;
  const before = index > 0 ? (points[index - 1] ?? after) : after;
  const share = before === after ? 1 : (step - before.step) / (after.step - before.step);
  const point = share < 0.5 ? before : after;
  const toPoint = Math.hypot(
    frame.x(point.step) - x,
    (point.odd === undefined ? frame.y(point.value) : ODD_Y) - y,
  );
  const toLine = Math.abs(frame.y(before.value) * (1 - share) + frame.y(after.value) * share - y);
  return [point, before === after || !(toLine < toPoint) ? toPoint : toLine];
}

interface Props {
  title: string;
  lines: Line[];
  height: number;
  gutter?: number;
  zoom: Zoom;
  log: boolean;
  /** From 0 to 1. */
  smoothing?: number;
  /** Lets outliers run off the chart. */
  clip?: boolean;
  /** The values are places in this list. */
  labels?: string[];
}

export function LineChart(props: Props) {
  const { lines, zoom, log, labels, clip, smoothing = 0 } = props;
  const [first, last] = zoom.steps;
  const drawn = useMemo(
    () => lines.map((line) => prepare(line, 0.05 * smoothing ** 2 * (last - first))),
    [lines, smoothing, last - first],
  );
  const scale = useMemo(() => {
    if (labels) return labelScale(labels);
    const places = (some: Drawn[], keys: ("value" | "low" | "high")[]) => {
      const found = [];
      for (const { points } of some) {
        const inside = points.filter(({ step }) => step >= first && step <= last);
        // With so few inside, the line's course is set by those beside the chart.
        const before = points.findLast(({ step }) => step < first);
        const beside = inside.length < 3 ? [before, points.find(({ step }) => step > last)] : [];
        for (const point of [...inside, ...beside]) {
          if (point) for (const key of keys) found.push((log ? logarithm : linear)(point[key]));
        }
      }
      return found;
    };
    const all = extent(places(drawn, ["low", "high"]));
    const kept = clip ? withoutOutliers(all, places(drawn, ["value"])) : all;
    const strong = drawn.filter(({ owner }) => owner.weight === "strong");
    return numberScale(extent([...kept, ...places(strong, ["value"])]), log);
  }, [drawn, first, last, log, clip, labels]);

  const paint = useCallback<Painter>(
    (ctx, frame, colors) => {
      for (const weight of Object.keys(WEIGHTS)) {
        const crowd = drawn.filter(({ owner }) => owner.weight === weight);
        for (const line of crowd) paintLine(ctx, frame, colors, line, crowd.length);
      }
      paintOdd(ctx, frame, colors, drawn);
    },
    [drawn],
  );
  const hover = hovered.use();
  const overlay = useMemo((): Painter | undefined => {
    const line = drawn.find(({ owner }) => owner.label === hover);
    if (!line) return undefined;
    return (ctx, frame, colors) => {
      const color = line.owner.weight === "faint" ? colors.ink : line.owner.color;
      paintLine(
        ctx,
        frame,
        colors,
        { ...line, owner: { ...line.owner, color, weight: "strong" } },
        0,
      );
    };
  }, [drawn, hover]);

  const find = (frame: Frame, x: number, y: number): Hit | undefined => {
    let best: (Line & { point: Point }) | undefined;
    let least = REACH_PIXELS;
    for (const line of drawn) {
      const [point, distance = Infinity] = nearest(line.points, frame, x, y) ?? [];
      if (point && distance <= least) [best, least] = [{ ...line, point }, distance];
    }
    if (!best) return undefined;
    const { owner, point, held } = best;
    const step = held ? clamp(Math.round(frame.stepAt(x)), 1, last) : point.step;
    const summed = point.low < point.high;
    return {
      x: clamp(frame.x(step), 0, frame.width),
      y: point.odd === undefined ? frame.y(point.value) : ODD_Y,
      hover: () => hovered.set(owner.label),
      pick: owner.pick,
      tip: (
        <>
          <b>{labels?.[point.mean] ?? short(point.odd ?? point.mean)}</b>
          <span>
            {owner.label}, {summed ? "around step" : "step"} {whole(step)}
          </span>
          {summed && (
            <span>
              {short(point.low)} to {short(point.high)}
            </span>
          )}
        </>
      ),
    };
  };

  const odd = lines.filter(({ points }) => points.some((point) => point.odd !== undefined)).length;
  const exploits = lines.reduce((sum, { owner }) => sum + owner.exploits.length, 0);
  const label =
    `${props.title}: ${counted(lines.length, "curve")} with ${counted(exploits, "exploit")}, ` +
    `steps ${whole(first)} to ${whole(last)}${odd > 0 ? `; ${odd} not always finite` : ""}`;
  const plot = { label, zoom, scale, paint, overlay, find, gutter: props.gutter };
  return <Plot {...plot} height={props.height} onLeave={() => hovered.set(undefined)} />;
}
