import { short } from "../format";

export type Range = readonly [low: number, high: number];
export type Tick = readonly [value: number, label: string];

/** A vertical axis. */
export interface Scale {
  /** From a value to its place, which rises evenly along the axis; NaN if it has none. */
  place: (value: number) => number;
  /** In places. */
  range: Range;
  /** At most about this many. Default: round numbers. */
  ticks?: (count: number) => Tick[];
}

export const clamp = (value: number, low: number, high: number): number =>
  Math.min(Math.max(value, low), high);

export const linear = (value: number): number => value;
export const logarithm = (value: number): number => (value > 0 ? Math.log10(value) : NaN);

export function extent(values: Iterable<number>): Range {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 1];
}

/** How far along the range the value lies, from 0 to 1. */
export const shareOf = (value: number, [low, high]: Range): number =>
  high > low ? (value - low) / (high - low) : 0.5;

export function quantile(sorted: Float64Array, share: number): number {
  return sorted[Math.round(share * (sorted.length - 1))] ?? NaN;
}

/** The range, less an end that lies so far from most of the values that it would flatten them. */
export function withoutOutliers([low, high]: Range, values: number[]): Range {
  const sorted = Float64Array.from(values.filter(Number.isFinite)).sort();
  const [first, third] = [quantile(sorted, 0.25), quantile(sorted, 0.75)];
  const reach = third > first ? 6 * (third - first) : Infinity;
  return [
    low < first - 2 * reach ? first - reach : low,
    high > third + 2 * reach ? third + reach : high,
  ];
}

function padded([low, high]: Range): Range {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const pad = high - low > size * 1e-9 ? high * 0.07 - low * 0.07 : size * 0.1 || 1;
  return [low - pad, high + pad];
}

const everyNth = <T>(items: T[], count: number): T[] =>
  items.filter((_, index) => index % Math.ceil(items.length / count) === 0);

function logTicks([low, high]: Range, count: number): Tick[] {
  const within = (multiples: number[]) => {
    const values = [];
    for (let power = Math.floor(low); power <= high; power++) {
      values.push(...multiples.map((multiple) => multiple * 10 ** power));
    }
    return values.filter((value) => logarithm(value) >= low && logarithm(value) <= high);
  };
  const choices = [[1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 4, 5, 6, 8]].map(within);
  const values =
    choices.find((choice) => choice.length >= Math.min(count, 3)) ??
    [0.2, 0.5, 0.8].map((share) => 10 ** (low + share * (high - low)));
  return everyNth(values, count).map((value) => [value, short(value, 3)]);
}

/** `places` are logarithms if `log` is set. */
export function numberScale(places: Range, log: boolean): Scale {
  const range = padded(places);
  return log
    ? { place: logarithm, range, ticks: (count) => logTicks(range, count) }
    : { place: linear, range };
}

/** Value 0 is the first label, at the top. */
export function labelScale(labels: string[]): Scale {
  const ticks = labels.map((label, index): Tick => [index, label]);
  return {
    place: (value) => -value,
    range: [0.5 - labels.length, 0.5],
    ticks: (count) => everyNth(ticks, 2 * count),
  };
}

/** Even near zero and logarithmic beyond `unit`, for values of both signs. */
export function signedLogScale(values: Range, unit: number): Scale {
  const place = (value: number) => Math.asinh(value / unit);
  const range = padded([place(values[0]), place(values[1])]);
  const ticks = [...values.map((value) => Number((0.7 * value).toPrecision(1))), 0]
    .filter((value) => value === 0 || Math.abs(place(value)) > (range[1] - range[0]) / 5)
    .filter((value) => place(value) > range[0] && place(value) < range[1]);
  return { place, range, ticks: () => ticks.map((value) => [value, short(value)]) };
}

/** A loss falls fast and then slowly, and on a linear scale its later course would be flat. */
export function suitsLog(metric: string, values: number[]): boolean {
  return metric.includes("loss") && !values.some((value) => value <= 0);
}
