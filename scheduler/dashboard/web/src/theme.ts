// The colours of the charts. Those of the page are in style.css.
import { Store } from "./store";

const LIGHT = {
  name: "light",
  surface: "#ffffff",
  ink: "#171a21",
  muted: "#667085",
  grid: "#edeff3",
  faint: "#8493b3",
  winner: "#f59e0b",
  danger: "#e11d48",
  series: "#3b6ef5 #0d9f8c #a855f7 #0aa5d8 #d6539e #65a30d #4338ca #a16244 #64748b #15803d",
  ramp: ["#dfe5f2", "#9cc3ec", "#4f93e8", "#3555d6", "#27227f"],
};

export type Theme = typeof LIGHT;

const DARK: Theme = {
  name: "dark",
  surface: "#151821",
  ink: "#e9ecf3",
  muted: "#929bb0",
  grid: "#212634",
  faint: "#8593b5",
  winner: "#fbbf24",
  danger: "#fb5474",
  series: "#6c95ff #2dd4bf #c084fc #38bdf8 #f08ac4 #a3d94a #9a94ff #cf9a7c #a4b1c6 #4ade80",
  ramp: ["#272f48", "#34479b", "#3d7be0", "#4fc0ee", "#c4f5f2"],
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function chosen(): Theme {
  const name = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = name;
  return name === "dark" ? DARK : LIGHT;
}

export const theme = new Store(chosen());
prefersDark.addEventListener("change", () => theme.set(chosen()));

export function switchTheme(): void {
  localStorage.setItem("theme", theme.value === DARK ? "light" : "dark");
  theme.set(chosen());
}

export function seriesColor(colors: Theme, index: number): string {
  const series = colors.series.split(" ");
  return series[index % series.length] ?? colors.faint;
}

/** The colour at `share`, from 0 to 1, of the way along the ramp. */
export function rampColor({ ramp, ink }: Theme, share: number): string {
  const place = Math.min(Math.max(share || 0, 0), 1) * (ramp.length - 1);
  const channel = (offset: number) => {
    const at = (stop: number) => parseInt((ramp[stop] ?? ink).slice(offset, offset + 2), 16);
    return Math.round(
      at(Math.floor(place)) * (1 - (place % 1)) + at(Math.ceil(place)) * (place % 1),
    );
  };
  return `rgb(${channel(1)} ${channel(3)} ${channel(5)})`;
}
