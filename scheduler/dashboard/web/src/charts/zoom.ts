import { numberSetting, route, update } from "../route";
import type { Zoom } from "./plot";
import { clamp, type Range } from "./scale";

const MIN_STEPS = 4;

/** The zoom that the address holds, within the steps up to `lastStep`. */
export function useZoom(lastStep: number): Zoom {
  const { query } = route.use();
  const within = ([low, high]: Range): Range => {
    const length = Math.min(Math.max(Math.round(high - low), MIN_STEPS), lastStep);
    const first = clamp(Math.round(low), 0, lastStep - length);
    return [first, first + length];
  };
  return {
    all: [0, lastStep],
    steps: within([numberSetting(query, "from") ?? 0, numberSetting(query, "to") ?? lastStep]),
    set: (wanted = [0, lastStep]) => {
      const [from, to] = within(wanted);
      update(to - from < lastStep ? { from, to } : { from: undefined, to: undefined });
    },
  };
}

export const isZoomed = ({ steps, all }: Zoom): boolean => steps[0] > all[0] || steps[1] < all[1];
