import type { ComponentChildren } from "preact";
import type { Zoom } from "./charts/plot";
import { isZoomed } from "./charts/zoom";
import type { Study } from "./data/api";
import { whole } from "./format";
import { numberSetting, route, update } from "./route";
import { theme } from "./theme";

interface Parent {
  children?: ComponentChildren;
}

export function Notice({ title, children }: Parent & { title: string }) {
  return (
    <div class="notice" role="status">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Failure({ error }: { error: string }) {
  return (
    <Notice title="This cannot be shown">
      <p>{error}</p>
      <p>
        <a href="#/">All studies</a>
      </p>
    </Notice>
  );
}

export const Badge = ({ state }: { state: string }) => (
  <span class={`badge ${state}`}>{state}</span>
);

export function Meter({ share, label }: { share: number; label: string }) {
  return <progress aria-label={label} value={share || 0} />;
}

export function StudyProgress({ study }: { study: Study }) {
  const share = study.trained_steps / study.planned_steps || 0;
  return (
    <span class="progress">
      <Meter share={share} label={`Progress of ${study.name}`} /> {Math.floor(100 * share)}%
    </span>
  );
}

export const Swatch = ({ color }: { color: string }) => (
  <i class="swatch" style={{ background: color }} />
);

interface ChoiceProps<T> {
  label: string;
  value: T;
  options: (readonly [value: T, text: string])[];
  onChange: (value: T) => void;
}

export function Switch<T>({ label, value, options, onChange }: ChoiceProps<T>) {
  return (
    <div class="switch" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={text} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}

export function Select({ label, value, options, onChange }: ChoiceProps<string>) {
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {options.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** A button for a setting of the address that is on or off. */
export function Toggle({ setting, children }: Parent & { setting: string }) {
  const on = route.use().query.has(setting);
  return (
    <button aria-pressed={on} onClick={() => update({ [setting]: !on })}>
      {children}
    </button>
  );
}

export function HistorySwitch() {
  return (
    <Switch
      label="Own history or lineage"
      value={route.use().query.has("lineage")}
      options={[
        [false, "Own history"],
        [true, "Lineage"],
      ]}
      onChange={(lineage) => update({ lineage })}
    />
  );
}

export function Ramp({ low, high }: { low: string; high: string }) {
  return (
    <span class="hint ramp">
      {low} <i style={{ background: `linear-gradient(90deg, ${theme.use().ramp.join()})` }} />{" "}
      {high}
    </span>
  );
}

export function useSmoothing(): number {
  return Math.min(Math.max(numberSetting(route.use().query, "smoothing") ?? 0.3, 0), 1);
}

export function Smoothing() {
  return (
    <label>
      Smoothing
      <input
        type="range"
        max="1"
        step="0.05"
        value={useSmoothing()}
        onInput={(event) => update({ smoothing: event.currentTarget.value })}
      />
    </label>
  );
}

export function ZoomState({ zoom }: { zoom: Zoom }) {
  if (!isZoomed(zoom)) return <span class="hint push">Drag to zoom</span>;
  return (
    <button class="push" title="Show all steps" onClick={() => zoom.set()}>
      Steps {zoom.steps.map(whole).join(" to ")} ×
    </button>
  );
}

export function Figure(
  props: Parent & { title: string; tools?: ComponentChildren; busy?: boolean },
) {
  return (
    <figure aria-busy={props.busy}>
      <figcaption>
        <h3>{props.title}</h3>
        {props.tools}
      </figcaption>
      {props.children}
    </figure>
  );
}
