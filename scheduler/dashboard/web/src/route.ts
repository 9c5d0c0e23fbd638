// All that a view shows is in its address, after the "#", so any view can be shared.
import { Store } from "./store";

export interface Route {
  path: string[];
  query: URLSearchParams;
}

/** A setting that is undefined, false or empty is left out. */
export type Settings = Record<string, string | number | boolean | string[] | undefined>;

export const token = new Store(localStorage.getItem("token") ?? "");

export function keepToken(value: string): void {
  localStorage.setItem("token", value);
  token.set(value);
}

export function withSettings(settings: Settings, base?: URLSearchParams): URLSearchParams {
  const query = new URLSearchParams(base);
  for (const [key, value] of Object.entries(settings)) {
    query.delete(key);
    if (value === undefined || value === false || value === "") continue;
    for (const each of [value].flat()) query.append(key, each === true ? "1" : String(each));
  }
  return query;
}

export function href(path: string[], settings: Settings = {}, base?: URLSearchParams): string {
  const query = withSettings(settings, base).toString().replaceAll("%2C", ",");
  return `#/${path.join("/")}${query && "?"}${query}`;
}

function read(): Route {
  const [path = "", ...rest] = location.hash.slice(1).split("?");
  const found = { path: path.split("/").filter(Boolean), query: new URLSearchParams(rest.join()) };
  const given = found.query.get("token");
  if (given !== null) {
    keepToken(given);
    found.query.delete("token");
    history.replaceState(null, "", href(found.path, {}, found.query));
  }
  return found;
}

export const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

/** Changes settings of this view, without a new entry in the browser's history. */
export function update(settings: Settings): void {
  history.replaceState(null, "", href(route.value.path, settings, route.value.query));
  route.set(read());
}

export function numberSetting(query: URLSearchParams, key: string): number | undefined {
  const value = parseFloat(query.get(key) ?? "");
  return Number.isFinite(value) ? value : undefined;
}

export function listSetting(query: URLSearchParams, key: string): string[] {
  return (query.get(key) ?? "").split(",").filter(Boolean);
}

export function toggled<T>(items: T[], item: T): T[] {
  return items.includes(item) ? items.filter((other) => other !== item) : [...items, item];
}
