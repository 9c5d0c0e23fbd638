// The head of a study's page, and its tabs.
import type { ComponentChildren } from "preact";
import { secondsLeft, stateOf, type StudyData, useStudy } from "../data/study";
import { counted, duration, short, whole } from "../format";
import { href, route } from "../route";
import { Badge, Failure, StudyProgress } from "../widgets";
import { Curves } from "./curves";
import { Layers } from "./layers";
import { Tree } from "./tree";
import { Trials } from "./trials";

const TABS = [
  { key: "curves", title: "Curves", View: Curves },
  { key: "tree", title: "Family tree", View: Tree },
  { key: "trials", title: "Trials", View: Trials },
  { key: "layers", title: "Layers", View: Layers },
];

/** The settings that hold from tab to tab. */
const SHARED = ["trials", "from", "to", "lineage", "smoothing"];

function Stat({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{title}</dt>
      <dd>{children}</dd>
    </div>
  );
}

function Head({ data: { study, trials, live } }: { data: StudyData }) {
  const { spec, best } = study;
  const state = stateOf(study, live);
  const left = secondsLeft(study, live);
  const length = spec.epochs
    ? counted(spec.epochs, "epoch")
    : spec.steps && counted(spec.steps, "step");
  const facts = [spec.algorithm, counted(trials.length, "trial"), length];
  return (
    <div class="heading">
      <div>
        <h1>
          {study.name} <Badge state={state} />
        </h1>
        <p class="hint">
          {[...facts, state === "running" && study.reason].filter(Boolean).join(" · ")}
        </p>
      </div>
      <dl class="stats push">
        {best && (
          <Stat title={`Best ${spec.metric}`}>
            {short(best.score)}{" "}
            <a href={href(["study", study.name, "tree"], { segment: best.segment })}>
              trial {best.trial}, step {whole(best.step)}
            </a>
          </Stat>
        )}
        {study.baseline_score !== undefined && (
          <Stat title="Baseline">{short(Number(study.baseline_score))}</Stat>
        )}
        <Stat title="Progress">
          <StudyProgress study={study} />
        </Stat>
        <Stat title="Run time">{duration(study.active_seconds)}</Stat>
        {live && study.unarchived_checkpoints > 0 && (
          <Stat title="Not yet archived">
            {counted(study.unarchived_checkpoints, "checkpoint")}
          </Stat>
        )}
        {left !== undefined && <Stat title="Time left">{duration(left)}</Stat>}
      </dl>
    </div>
  );
}

function Remarks({ data: { study, live } }: { data: StudyData }) {
  const state = stateOf(study, live);
  const alarming = state === "failed" || study.waits_for_room;
  const ending = state !== "running" && state !== "idle" && !alarming && study.reason;
  const retrained =
    study.retrained_segments > 0 &&
    `Segments trained again because their checkpoints were lost: ${whole(study.retrained_segments)}`;
  return (
    <>
      {state === "idle" && (
        <p class="banner">
          No scheduler is running. <code>lineal run</code> with the same job goes on from here.
        </p>
      )}
      {alarming && <pre class="banner bad">{study.reason}</pre>}
      {[ending, ...study.notes, retrained].filter(Boolean).map((note, index) => (
        <p key={index} class="banner">
          {note}
        </p>
      ))}
      {state !== "failed" && study.last_failure && (
        <details class="banner">
          <summary>{counted(study.failed_attempts, "attempt")} failed. The last:</summary>
          <pre>{study.last_failure.message}</pre>
        </details>
      )}
    </>
  );
}

export function StudyPage({ name, view = "curves" }: { name: string; view?: string }) {
  const { query } = route.use();
  const { data, error } = useStudy(name);
  const tab = TABS.find(({ key }) => key === view);
  if (!tab) return <Failure error="A study has no such view." />;
  if (!data) return error === undefined ? <div aria-busy /> : <Failure error={error} />;
  const shared = Object.fromEntries(SHARED.map((key) => [key, query.getAll(key)]));
  return (
    <>
      <Head data={data} />
      <Remarks data={data} />
      <nav class="tabs" aria-label="Views">
        {TABS.map(({ key, title }) => (
          <a
            key={key}
            href={href(["study", name, key], shared)}
            aria-current={key === view ? "page" : undefined}
          >
            {title}
          </a>
        ))}
      </nav>
      <tab.View data={data} />
    </>
  );
}
