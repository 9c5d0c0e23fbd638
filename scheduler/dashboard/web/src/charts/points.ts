// The points of a line, and what is done to them before they are drawn.
import type { Curve } from "../data/api";
import { quantile, type Range } from "./scale";

/** It may sum up a stretch of steps. The numbers are NaN if none was finite. */
export interface Point {
  step: number;
  mean: number;
  low: number;
  high: number;
  /** What is drawn: the mean, smoothed. */
  value: number;
  /** A value of the stretch that is not finite. */
  odd?: number;
}

const SPIKE_NEIGHBOURS = 24;
const SPIKE_FACTOR = 4;
const ODD: Record<string, number> = { N: NaN, "+": Infinity, "-": -Infinity };

export const pointAt = (step: number, value: number): Point => ({
  step,
  mean: value,
  low: value,
  high: value,
  value,
});

export function pointsOf({ steps, mean, low = mean, high = mean, flags }: Curve): Point[] {
  return steps.map((step, index) => ({
    step,
    mean: mean[index] ?? NaN,
    low: low[index] ?? NaN,
    high: high[index] ?? NaN,
    value: mean[index] ?? NaN,
    odd: ODD[flags.charAt(index)],
  }));
}

/** Puts finer points in place of the coarse ones within `steps`. */
export function spliced(coarse: Point[], fine: Point[], [first, last]: Range): Point[] {
  const before = coarse.filter(({ step }) => step < first);
  return [...before, ...fine, ...coarse.filter(({ step }) => step > last)];
}

/** Cuts the points after each of the steps. Some pieces may be empty. */
export function pieces(points: Point[], cuts: number[]): Point[][] {
  let start = 0;
  return [...cuts, Infinity].map((cut) => {
    let end = start;
    while ((points[end]?.step ?? NaN) <= cut) end++;
    return points.slice(start, (start = end));
  });
}

/**
 * Sets each value to an average whose weights fall by e every `reach` steps. It looks both ways,
 * so it does not lag. A spike is drawn by itself, and counts only if no neighbour is in reach.
 */
export function smooth(points: Point[], reach: number, spikes: Set<Point>): void {
  const weightOf = (point: Point) => (spikes.has(point) ? 1e-6 : 1);
  const finite = points.filter(({ mean }) => !Number.isNaN(mean));
  const sweep = (ordered: Point[]) => {
    let [sum, weight, at] = [0, 0, NaN];
    return ordered.map((point) => {
      const { step, mean } = point;
      const decay = Math.exp(-Math.abs(step - at) / reach) || 0;
      [sum, weight, at] = [
        sum * decay + mean * weightOf(point),
        weight * decay + weightOf(point),
        step,
      ];
      return { sum, weight };
    });
  };
  const backward = sweep(finite.toReversed()).reverse();
  sweep(finite).forEach((before, index) => {
    const [point, after] = [finite[index], backward[index]];
    if (!point || !after) return;
    const own = weightOf(point); // Both sweeps have counted it.
    point.value =
      (before.sum + after.sum - point.mean * own) / (before.weight + after.weight - own);
  });
}

/** The points that leave both their neighbours and the noise around them far behind. */
export function spikesOf(points: Point[]): Point[] {
  const measured = points.map((point, index) => {
    const [before, after] = [points[index - 1] ?? point, points[index + 1] ?? point];
    const above = point.high - Math.max(before.mean, after.mean);
    const below = Math.min(before.mean, after.mean) - point.low;
    const noise = point.high - point.low + Math.abs(point.mean - before.mean);
    return { point, excess: Math.max(above, below), noise };
  });
  const spikes = [];
  for (
    let end = SPIKE_NEIGHBOURS;
    end < points.length + SPIKE_NEIGHBOURS;
    end += SPIKE_NEIGHBOURS
  ) {
    const around = measured.slice(
      Math.max(Math.min(end, points.length) - SPIKE_NEIGHBOURS, 0),
      end,
    );
    const usual = quantile(Float64Array.from(around.map(({ noise }) => noise)).sort(), 0.7);
    for (const { point, excess } of around) if (excess > SPIKE_FACTOR * usual) spikes.push(point);
  }
  return spikes;
}
