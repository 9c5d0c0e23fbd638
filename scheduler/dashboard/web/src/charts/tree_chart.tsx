import { useCallback, useMemo } from "preact/hooks";
import { isCopy, lineageOf, type Segment } from "../data/family";
import type { StudyData } from "../data/study";
import { counted, short, whole } from "../format";
import { cross, diamond, dot, draw } from "./marks";
import { FONT, type Frame, type Hit, type Painter, Plot, type Zoom } from "./plot";
import {
  clamp,
  extent,
  labelScale,
  linear,
  logarithm,
  numberScale,
  suitsLog,
  type Scale,
  withoutOutliers,
} from "./scale";
import { generations, untangled } from "./tree_layout";

export type Layout = "families" | "trials" | "score";

const MAX_RADIUS = 10;
const LABELLED_RADIUS = 6;

interface Props {
  data: StudyData;
  layout: Layout;
  zoom: Zoom;
  color: (segment: Segment) => string;
  selected?: Segment;
  select: (segment: Segment) => void;
}

function arrange({ study, family, trials, winner }: StudyData, layout: Layout) {
  let scale: Scale = { place: linear, range: [-0.52, 0.52], ticks: () => [] };
  if (layout === "families") return { scale, heights: untangled(family) };
  const heights = new Map<Segment, number>();
  if (layout === "trials") {
    for (const segment of family.segments) heights.set(segment, segment.trial);
    return {
      scale: labelScale(trials.map(({ id }) => (trials.length > 100 ? String(id) : `trial ${id}`))),
      heights,
    };
  }
  const log = suitsLog(
    study.spec.metric,
    family.segments.map(({ score }) => score ?? NaN),
  );
  const placeOf = ({ score }: Segment) => (log ? logarithm : linear)(score ?? NaN);
  const places = family.segments.map(placeOf);
  const [low, high] = extent([...withoutOutliers(extent(places), places), ...winner.map(placeOf)]);

  scale = numberScale([low, high], log);
  // Outliers stay at the edge, where they can be selected.
  const worst = study.spec.mode === "min" ? high : low;
  for (const segment of family.segments) {
    const place = Number.isNaN(placeOf(segment)) ? worst : clamp(placeOf(segment), low, high);
    const inherited =
      segment.score === undefined && segment.parent ? heights.get(segment.parent) : undefined;
    heights.set(segment, inherited ?? (log ? 10 ** place : place));
  }
  return { scale, heights };
}

/** Whether white text can be read on a colour given as #rrggbb or rgb(). */
function isDark(ctx: CanvasRenderingContext2D, color: string): boolean {
  ctx.fillStyle = color;
  const [red = 0, green = 0, blue = 0] = (ctx.fillStyle.match(/\w\w/g) ?? []).map((hex) =>
    parseInt(hex, 16),
  );
  return 0.3 * red + 0.59 * green + 0.11 * blue < 145;
}

export function TreeChart({ data, layout, zoom, color, selected, select }: Props) {
  const { family, winner, trials } = data;
  const { scale, heights } = useMemo(() => arrange(data, layout), [family, layout]);
  const sizes = useMemo(
    () => new Map(generations(family.segments).map((all) => [all[0]?.start, all.length])),
    [family],
  );
  const heightOf = (segment: Segment) => heights.get(segment) ?? 0;

  const radius = (frame: Frame, segment: Segment) => {
    const size = sizes.get(segment.start) ?? 1;
    const rows = layout === "families" ? Math.sqrt(size * trials.length) : trials.length;
    const room = Math.min(frame.height / rows, frame.x(segment.end) - frame.x(segment.start));
    return clamp(room * 0.42, 1, layout === "score" ? 4.5 : MAX_RADIUS);
  };
  const branch = (ctx: CanvasPath, { x, y }: Frame, segment: Segment) => {
    const [left, right] = [x(segment.start), x(segment.end)];
    const [from, to] = [y(heightOf(segment.parent ?? segment)), y(heightOf(segment))];
    ctx.moveTo(left, from);
    ctx.bezierCurveTo((left + right) / 2, from, (left + right) / 2, to, right, to);
  };
  const paintNode = (
    ...[ctx, frame, colors, segment, least = 0]: [...Parameters<Painter>, Segment, number?]
  ) => {
    const [x, y] = [frame.x(segment.end), frame.y(heightOf(segment))];
    const size = Math.max(radius(frame, segment), least);
    const shape = () => (isCopy(segment) ? diamond(ctx, x, y, size * 1.22) : dot(ctx, x, y, size));
    const open = segment.state === "open";
    if (!open && !Number.isFinite(segment.score)) {
      draw(ctx, { stroke: colors.danger, width: clamp(size / 3, 1, 2) }, () =>
        cross(ctx, x, y, Math.max(size * 0.55, 2)),
      );
      return;
    }
    const fill = open ? colors.surface : color(segment);
    const edge = open ? colors.faint : colors.surface;
    draw(ctx, { fill, stroke: open || size > 3 ? edge : undefined, width: 1.2 }, shape);
    if (size < LABELLED_RADIUS) return;
    ctx.fillStyle = isDark(ctx, fill) ? "#fff" : "#171a21";
    ctx.font = `600 ${segment.trial > 99 || size < 8 ? 8.5 : 10}px ${FONT}`;
    ctx.textAlign = "center";
    ctx.textBaseline = "middle";
    ctx.fillText(String(segment.trial), x, y + 0.5);
  };

  const paint = useCallback<Painter>(
    (ctx, frame, colors) => {
      const shown = family.segments.filter(
        ({ start, end }) => end >= zoom.steps[0] && start <= zoom.steps[1],
      );
      for (const segment of shown) {
        const open = segment.state === "open";
        const width = clamp(radius(frame, segment) / 3.5, 0.8, 2.2);
        const stroke = Number.isFinite(segment.score) ? color(segment) : colors.faint;
        draw(ctx, { stroke, width, alpha: 0.8, dash: open ? [3, 3] : [] }, () =>
          branch(ctx, frame, segment),
        );
      }
      const path = () => winner.forEach((segment) => branch(ctx, frame, segment));
      draw(ctx, { stroke: colors.winner, width: 11, alpha: 0.2 }, path);
      draw(ctx, { stroke: colors.winner, width: 3.5 }, path);
      for (const segment of shown) paintNode(ctx, frame, colors, segment);
    },
    [family, heights, color, winner.at(-1), ...zoom.steps],
  );

  const overlay = useCallback<Painter>(
    (ctx, frame, colors) => {
      const ring = (segment: Segment, stroke: string, gap: number) => {
        const [x, y] = [frame.x(segment.end), frame.y(heightOf(segment))];
        const size = Math.max(radius(frame, segment), 3.5) + gap;
        draw(ctx, { stroke, width: 2 }, () =>
          isCopy(segment) ? diamond(ctx, x, y, size * 1.25) : dot(ctx, x, y, size),
        );
      };
      const own = lineageOf(selected).filter((segment) => !winner.includes(segment));
      draw(ctx, { stroke: colors.ink, width: 2.2 }, () =>
        own.forEach((segment) => branch(ctx, frame, segment)),
      );
      for (const segment of [...own, ...winner]) paintNode(ctx, frame, colors, segment, 3.5);
      for (const segment of winner) ring(segment, colors.winner, 1);
      if (selected) ring(selected, colors.ink, 4);
    },
    [paint, selected],
  );

  const find = (frame: Frame, x: number, y: number): Hit | undefined => {
    const distance = (segment: Segment) =>
      Math.hypot(frame.x(segment.end) - x, frame.y(heightOf(segment)) - y);
    const [first, ...rest] = family.segments;
    const segment = first && rest.reduce((a, b) => (distance(b) < distance(a) ? b : a), first);
    if (!segment || distance(segment) > 40) return undefined;
    return {
      x: frame.x(segment.end),
      y: frame.y(heightOf(segment)),
      pick: () => select(segment),
      tip: (
        <>
          <b>{segment.score === undefined ? segment.state : short(segment.score)}</b>
          <span>
            Trial {segment.trial}, steps {whole(segment.start + 1)} to {whole(segment.end)}
          </span>
          {isCopy(segment) && <span>A copy of trial {segment.parent?.trial}</span>}
        </>
      ),
    };
  };

  const onKey = (key: string) => {
    if (!selected || !key.startsWith("Arrow")) return false;
    const column = family.segments
      .filter(({ start }) => start === selected.start)
      .sort((a, b) => scale.place(heightOf(b)) - scale.place(heightOf(a)));
    const { children } = selected;
    const targets: Record<string, Segment | undefined> = {
      ArrowLeft: selected.parent,
      ArrowRight: children.find((child) => winner.includes(child)) ?? children[0],
      ArrowUp: column[column.indexOf(selected) - 1],
      ArrowDown: column[column.indexOf(selected) + 1],
    };
    if (targets[key]) select(targets[key]);
    return true;
  };

  const label =
    `Family tree of ${counted(family.segments.length, "segment")}. ` +
    "The arrow keys go to the parent, a child, or a neighbour.";
  const height = clamp(trials.length * 24, 380, 540);
  return <Plot {...{ label, height, zoom, scale, paint, overlay, find, onKey }} />;
}
