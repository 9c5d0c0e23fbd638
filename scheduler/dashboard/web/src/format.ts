import type { Value } from "./data/api";

export const whole = (value: number): string => Math.round(value).toLocaleString("en-US");

/** To a few significant digits. */
export function short(value: number, digits = 4): string {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞");
  const size = Math.abs(value);
  if (size >= 1000 && size < 1e7 && Number.isInteger(value)) return whole(value);
  const rounded = Number(value.toPrecision(digits));
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return rounded.toExponential().replace("+", "");
  return size >= 1000 ? whole(rounded) : String(rounded);
}

export function valueText(value: Value | null | undefined): string {
  return typeof value === "number" ? short(value) : String(value ?? "–");
}

export function duration(seconds: number): string {
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${Math.floor(seconds)} s`;
  if (hours === 0) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

export const counted = (count: number, noun: string): string =>
  `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Puts "layer.2" before "layer.10". */
export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
