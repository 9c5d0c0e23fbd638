// The frame of every chart: uPlot gives the axes, the shared cursor and the dragging to zoom.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { short } from "../format";
import { type Theme, theme } from "../theme";
import { clamp, type Range, type Scale, shareOf } from "./scale";

export const FONT = "Inter, system-ui, sans-serif";
const TICK_SPACE = 30;
const LABEL_CHARACTER_WIDTH = 6.6;
/** A pointer that moves less than this is clicking. */
const DRAG_DISTANCE = 5;

/** The area inside the axes. Lengths are CSS pixels from its top left corner. */
export interface Frame {
  width: number;
  height: number;
  x: (step: number) => number;
  y: (value: number) => number;
  stepAt: (x: number) => number;
}

export type Painter = (ctx: CanvasRenderingContext2D, frame: Frame, colors: Theme) => void;

/** The steps that the charts of a view show. */
export interface Zoom {
  steps: Range;
  all: Range;
  set: (steps?: Range) => void;
}

export interface Hit {
  x: number;
  y: number;
  tip: ComponentChildren;
  hover?: () => void;
  pick?: () => void;
}

interface Props {
  /** What the chart shows, for those who cannot see it. */
  label: string;
  height: number;
  gutter?: number;
  zoom: Zoom;
  scale: Scale;
  /** Runs again when it changes, so it should be memoized. */
  paint: Painter;
  /** Paints over the rest, for what follows the pointer. */
  overlay?: Painter;
  find?: (frame: Frame, x: number, y: number) => Hit | undefined;
  onLeave?: () => void;
  /** Returns whether it has used the key. */
  onKey?: (key: string) => boolean;
}

function frameOf(plot: uPlot, { zoom: { steps }, scale }: Props): Frame {
  const width = plot.bbox.width / uPlot.pxRatio;
  const height = plot.bbox.height / uPlot.pxRatio;
  return {
    width,
    height,
    x: (step) => shareOf(step, steps) * width,
    // A canvas loses a line that ends too far away.
    y: (value) => clamp(1 - shareOf(scale.place(value), scale.range), -50, 50) * height,
    stepAt: (x) => steps[0] + (x / width) * (steps[1] - steps[0]),
  };
}

function paintInside(plot: uPlot, ctx: CanvasRenderingContext2D, props: Props, paint?: Painter) {
  const frame = frameOf(plot, props);
  // Marks at the first and the last step reach over the edge.
  const margin = (end: 0 | 1) => (props.zoom.steps[end] === props.zoom.all[end] ? 24 : 0);
  ctx.save();
  ctx.setTransform(uPlot.pxRatio, 0, 0, uPlot.pxRatio, plot.bbox.left, plot.bbox.top);
  ctx.beginPath();
  ctx.rect(-margin(0), 0, margin(0) + frame.width + margin(1), frame.height);
  ctx.clip();
  ctx.lineJoin = "round";
  paint?.(ctx, frame, theme.value);
  ctx.restore();
}

function options(latest: () => Props): uPlot.Options {
  const axis = { font: `11px ${FONT}`, stroke: () => theme.value.muted, ticks: { show: false } };
  const grid = { stroke: () => theme.value.grid, width: 1 };
  const gutter = latest().gutter ?? 62;
  const ticks = () => latest().scale.ticks?.(Math.max(2, Math.floor(latest().height / TICK_SPACE)));
  const fit = (label: string) => {
    const room = Math.floor((gutter - 8) / LABEL_CHARACTER_WIDTH);
    return label.length > room ? `…${label.slice(1 - room)}` : label;
  };
  const own: uPlot.Axis = {
    splits: () => (ticks() ?? []).map(([value]) => latest().scale.place(value)),
    values: () => (ticks() ?? []).map(([, label]) => fit(label)),
  };
  const round: uPlot.Axis = { space: 24, values: (_, all) => all.map((value) => short(value, 6)) };
  return {
    width: 0,
    height: 0,
    padding: [4, 28, 0, 0],
    legend: { show: false },
    series: [{}, { paths: () => null, points: { show: false } }],
    scales: {
      x: { time: false, range: () => [...latest().zoom.steps] },
      y: { range: () => [...latest().scale.range] },
    },
    axes: [
      {
        ...axis,
        grid,
        size: 22,
        gap: 6,
        space: 80,
        incrs: Array.from({ length: 39 }, (_, i) => ((i % 3) ** 2 + 1) * 10 ** Math.floor(i / 3)),
        values: (_, steps) => steps.map((step) => short(step, 12)),
      },
      { ...axis, grid, size: gutter, gap: 8, ...(latest().scale.ticks ? own : round) },
    ],
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false, dist: DRAG_DISTANCE },
      sync: { key: "steps", filters: { pub: (type) => type === "mousemove" } },
      bind: { dblclick: () => () => (latest().zoom.set(), null) },
    },
    hooks: {
      draw: [(plot) => paintInside(plot, plot.ctx, latest(), latest().paint)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          const { stepAt } = frameOf(plot, latest());
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width > 0) latest().zoom.set([stepAt(left), stepAt(left + width)]);
        },
      ],
    },
  };
}

/** + and - zoom, [ and ] move, and 0 shows all. */
function zoomByKey({ steps: [low, high], set }: Zoom, key: string): boolean {
  const moves: Record<string, Range> = {
    "+": [1, -1],
    "=": [1, -1],
    "-": [-2, 2],
    "[": [-1, -1],
    "]": [1, 1],
  };
  const [move, quarter] = [moves[key], (high - low) / 4];
  if (move) set([low + move[0] * quarter, high + move[1] * quarter]);
  if (key === "0") set();
  return move !== undefined || key === "0";
}

export function Plot(props: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const cover = useRef<HTMLCanvasElement>(null);
  const plot = useRef<uPlot>(null);
  const latest = useRef(props);
  latest.current = props;
  const [hit, setHit] = useState<Hit & { flip: boolean }>();
  const colors = theme.use();

  const paintCover = () => {
    const ctx = cover.current?.getContext("2d");
    if (!plot.current || !ctx) return;
    const { overlay } = latest.current;
    // An empty canvas costs nothing to keep or to compose.
    ctx.canvas.width = overlay ? plot.current.ctx.canvas.width : 0;
    ctx.canvas.height = plot.current.ctx.canvas.height;
    if (overlay) paintInside(plot.current, ctx, latest.current, overlay);
  };

  useLayoutEffect(() => {
    const element = holder.current;
    if (!element) return;
    const size = () => ({ width: element.clientWidth, height: latest.current.height });
    const settings = { ...options(() => latest.current), ...size() };
    settings.hooks?.draw?.push(paintCover);
    const made = new uPlot(
      settings,
      [
        [0, 1],
        [0, 1],
      ],
      element,
    );
    const observer = new ResizeObserver(() => {
      if (size().width !== made.width || size().height !== made.height) made.setSize(size());
    });
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [props.scale.ticks === undefined, props.gutter]);

  useLayoutEffect(() => {
    plot.current?.setData([[...props.zoom.steps], [...props.scale.range]]);
    plot.current?.redraw(false, true);
  }, [props.paint, props.scale, ...props.zoom.steps, colors]);

  useLayoutEffect(paintCover, [props.overlay]);

  const locate = (event: MouseEvent) => {
    if (!plot.current || event.buttons !== 0) return undefined;
    const { over } = plot.current;
    const box = over.getBoundingClientRect();
    const frame = frameOf(plot.current, props);
    const found = props.find?.(frame, event.clientX - box.left, event.clientY - box.top);
    if (!found) return undefined;
    const [x, y] = [found.x + over.offsetLeft, clamp(found.y, 0, frame.height) + over.offsetTop];
    return { ...found, x, y, flip: found.x > frame.width * 0.6 };
  };
  const show = (found?: Hit & { flip: boolean }) => {
    setHit(found);
    (found?.hover ?? props.onLeave)?.();
  };

  return (
    <div
      class={hit?.pick ? "plot pickable" : "plot"}
      style={{ height: `${props.height}px` }}
      role={props.onKey ? "application" : "img"}
      aria-label={props.label}
      tabIndex={0}
      onMouseMove={(event) => show(locate(event))}
      onMouseLeave={() => show()}
      onClick={(event) => locate(event)?.pick?.()}
      onKeyDown={(event) => {
        if (event.ctrlKey || event.metaKey) return;
        if (props.onKey?.(event.key) || zoomByKey(props.zoom, event.key)) event.preventDefault();
      }}
    >
      <div class="plot-base" ref={holder} />
      <canvas class="plot-cover" ref={cover} />
      {hit && (
        <div class="plot-hit" style={{ left: `${hit.x}px`, top: `${hit.y}px` }}>
          <div class={hit.flip ? "tip flip" : "tip"} role="tooltip">
            {hit.tip}
          </div>
        </div>
      )}
    </div>
  );
}
