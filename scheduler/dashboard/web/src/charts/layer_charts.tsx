import { useCallback, useMemo } from "preact/hooks";
import type { Histogram } from "../data/api";
import { counted, short, whole } from "../format";
import { rampColor } from "../theme";
import { cross, draw } from "./marks";
import { type Frame, type Hit, type Painter, Plot, type Zoom } from "./plot";
import type { Point } from "./points";
import {
  clamp,
  extent,
  labelScale,
  logarithm,
  quantile,
  shareOf,
  signedLogScale,
  withoutOutliers,
} from "./scale";

export const LAYER_GUTTER = 168;

export interface Layer {
  name: string;
  norms: Point[];
  /** The steps at which it had elements that were not finite. */
  overflows: number[];
}

/** A cell reaches from the step before it to its own. */
function cellAt(
  { x }: Frame,
  cells: { step: number }[],
  index: number,
): [left: number, width: number] {
  const step = cells[index]?.step ?? 0;
  const before = cells[index - 1]?.step ?? Math.max(0, 2 * step - (cells[1]?.step ?? 2 * step));
  const left = Math.max(Math.round(x(before)), 0);
  return [left, Math.max(Math.round(x(step)) - left, x(step) < 0 ? 0 : 1)];
}

/** A row for each layer, coloured by its norm. */
export function NormChart(props: { layers: Layer[]; zoom: Zoom; pick: (name: string) => void }) {
  const { layers, zoom } = props;
  const scale = useMemo(() => labelScale(layers.map(({ name }) => name)), [layers]);
  const paint = useCallback<Painter>(
    (ctx, frame, colors) => {
      const sizes = layers.flatMap(({ norms }) => norms.map(({ high }) => logarithm(high)));
      const range = withoutOutliers(extent(sizes), sizes);
      layers.forEach(({ norms, overflows }, row) => {
        const top = Math.round(frame.y(row - 0.5));
        const height = Math.round(frame.y(row + 0.5)) - top;
        norms.forEach(({ step, high }, index) => {
          const [left, width] = cellAt(frame, norms, index);
          const share = shareOf(logarithm(high), range);
          ctx.fillStyle = overflows.includes(step) ? colors.danger : rampColor(colors, share);
          ctx.fillRect(left, top, width, height > 6 ? height - 1 : height);
        });
      });
    },
    [layers],
  );
  const find = (frame: Frame, x: number, y: number): Hit | undefined => {
    const row = Math.floor((y / frame.height) * layers.length);
    const layer = layers[row];
    const point = layer?.norms.find(({ step }) => step >= frame.stepAt(x));
    if (!layer || !point) return undefined;
    const tip = (
      <>
        <b>{layer.overflows.includes(point.step) ? "Not finite" : short(point.high)}</b>
        <span>
          {layer.name}, step {whole(point.step)}
        </span>
      </>
    );
    return { x: Math.max(x, 0), y: frame.y(row), tip, pick: () => props.pick(layer.name) };
  };
  const height = 26 + layers.length * clamp(Math.floor(320 / layers.length), 2, 20);
  const label = `The norms of ${counted(layers.length, "layer")}`;
  return <Plot {...{ label, height, zoom, scale, paint, find }} gutter={LAYER_GUTTER} />;
}

const ends = ({ edges }: Histogram) => [edges[0] ?? NaN, edges.at(-1) ?? NaN];

/** A column for each histogram, coloured by the logarithm of each bin's count. */
export function HistogramChart(props: {
  name: string;
  histograms: Histogram[];
  overflows: number[];
  zoom: Zoom;
}) {
  const { histograms, overflows, zoom } = props;
  const scale = useMemo(() => {
    const reaches = Float64Array.from(histograms, (each) => Math.max(...ends(each).map(Math.abs)));
    return signedLogScale(extent(histograms.flatMap(ends)), quantile(reaches.sort(), 0.5) / 2 || 1);
  }, [histograms]);
  const paint = useCallback<Painter>(
    (ctx, frame, colors) => {
      histograms.forEach(({ edges, counts }, index) => {
        const [left, width] = cellAt(frame, histograms, index);
        const most = Math.log1p(extent(counts.map(Number))[1]);
        counts.forEach((count, bin) => {
          if (!count) return;
          const top = Math.round(frame.y(edges[bin + 1] ?? NaN));
          ctx.fillStyle = rampColor(colors, (Math.log1p(count) / most) ** 1.5);
          ctx.fillRect(left, top, width, Math.max(Math.round(frame.y(edges[bin] ?? NaN)) - top, 1));
        });
      });
      for (const x of overflows.map(frame.x)) {
        draw(ctx, { fill: colors.danger, alpha: 0.55 }, () => ctx.rect(x - 1, 12, 2, frame.height));
        draw(ctx, { stroke: colors.danger, width: 1.6 }, () => cross(ctx, x, 6, 3));
      }
    },
    [histograms, overflows],
  );
  const find = (frame: Frame, x: number, y: number): Hit | undefined => {
    const histogram = histograms.find(({ step }) => step >= frame.stepAt(x));
    if (!histogram || x < 0) return undefined;
    const tip = (
      <>
        <b>
          {ends(histogram)
            .map((edge) => short(edge, 3))
            .join(" to ")}
        </b>
        <span>step {whole(histogram.step)}</span>
      </>
    );
    return { x, y, tip };
  };
  const label = `${props.name}: ${counted(histograms.length, "histogram")}`;
  return <Plot {...{ label, zoom, scale, paint, find }} height={116} gutter={LAYER_GUTTER} />;
}
