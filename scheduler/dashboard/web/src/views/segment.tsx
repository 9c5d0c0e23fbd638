// All about one segment: where it came from, why, what became of it, and what it printed.
import type { Value } from "../data/api";
import { isCopy, lineageOf, paramNames, type Segment } from "../data/family";
import { useAnswer } from "../data/fetch";
import type { StudyData } from "../data/study";
import { counted, short, valueText, whole } from "../format";
import { href } from "../route";
import { Badge } from "../widgets";

interface Props {
  data: StudyData;
  segment: Segment;
  select: (segment: Segment) => void;
}

const sentence = (text: string) =>
  text.charAt(0).toUpperCase() + text.slice(1).replaceAll(" -> ", " → ");

/** Without a terminal's colours, and with a progress bar's last state only. */
function plain(log: string): string {
  // eslint-disable-next-line no-control-regex
  const lines = log.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").split(/\r?\n/);
  return lines.map((line) => line.slice(line.lastIndexOf("\r") + 1)).join("\n");
}

function Change({ from, to }: { from?: Value; to?: Value }) {
  if (typeof from !== "number" || typeof to !== "number" || from === to) return null;
  return <small>{to > from ? "▲" : "▼"}</small>;
}

function Values({ segment }: { segment: Segment }) {
  const { params, parent, previous } = segment;
  const donor = isCopy(segment) ? parent : undefined;
  const names = paramNames(params);
  const changed =
    previous &&
    (donor !== undefined || names.some((name) => previous.params[name] !== params[name]));
  return (
    <table class="values" aria-label="Hyperparameters">
      {changed && (
        <thead>
          <tr>
            <td />
            <th>Old</th>
            {donor && <th>Trial {donor.trial}</th>}
            <th>New</th>
          </tr>
        </thead>
      )}
      <tbody>
        {names.map((name) => (
          <tr key={name}>
            <th scope="row">{name}</th>
            {changed && <td class="hint">{valueText(previous.params[name])}</td>}
            {changed && donor && <td class="hint">{valueText(donor.params[name])}</td>}
            <td class={parent && parent.params[name] !== params[name] ? "mutated" : ""}>
              <Change from={parent?.params[name]} to={params[name]} /> {valueText(params[name])}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Lineage({ segment, select }: Omit<Props, "data">) {
  const chain = lineageOf(segment);
  const firsts = chain.filter((each) => !each.parent || isCopy(each));
  return (
    <ol class="lineage" aria-label="Lineage">
      {firsts.map((first, index) => {
        const last = firsts[index + 1]?.parent ?? segment;
        return (
          <li key={first.id}>
            <button onClick={() => select(first)}>
              <b>Trial {first.trial}</b>
              <span class="hint">
                {whole(first.start + 1)} to {whole(last.end)}
              </span>
              <span class="push">{valueText(last.score)}</span>
            </button>
          </li>
        );
      })}
    </ol>
  );
}

function Fate({ data, segment, select }: Props) {
  const { next, children } = segment;
  const replaced = next && next.parent !== segment ? next : undefined;
  const why = useAnswer("segment", replaced && { study: data.study.name, id: replaced.id }, "once");
  const copies = children.filter(isCopy);
  const trial = data.trials[segment.trial];
  const ending = !next && segment.state === "committed" && trial?.reason;
  if (!replaced && copies.length === 0 && !ending) return null;
  return (
    <>
      <h3>What became of it</h3>
      {ending && <p>{sentence(ending)}</p>}
      {replaced && (
        <p>
          <button class="link" onClick={() => select(replaced)}>
            Replaced
          </button>
          {why.data && `: ${why.data.segment.reason.split(";")[0] ?? ""}`}
        </p>
      )}
      {copies.length > 0 && (
        <p>
          Copied by{" "}
          {copies.map((copy) => (
            <button key={copy.id} class="chip" onClick={() => select(copy)}>
              trial {copy.trial}
            </button>
          ))}
        </p>
      )}
    </>
  );
}

export function SegmentPanel({ data, segment, select }: Props) {
  const { study, winner } = data;
  const running = segment.state === "open";
  const settings = { study: study.name, id: segment.id };
  const { data: detail, error } = useAnswer(
    "segment",
    settings,
    running ? undefined : data.version,
  );
  const { reason = "", candidates = [], failures = 0, last_failure } = detail?.segment ?? {};
  const state = running ? (data.trials[segment.trial]?.state ?? "pending") : segment.state;
  const curves = { trials: segment.trial, from: segment.start, to: segment.end };
  return (
    <aside class="card panel sticky" aria-label="Segment" aria-busy={!detail && !error}>
      <div aria-live="polite">
        <h2>
          Trial {segment.trial} {state !== "committed" && <Badge state={state} />}
          {segment === winner.at(-1) && <Badge state="winner" />}
        </h2>
        <p class="hint">
          Steps {whole(segment.start + 1)} to {whole(segment.end)} ·{" "}
          <a href={href(["study", study.name, "curves"], curves)}>curves</a>
        </p>
      </div>
      {error && <p class="banner bad">{error}</p>}
      {candidates.length > 0 && (
        <dl class="stats">
          {candidates.map(({ name, score }) => (
            <div key={name}>
              <dt>{name === "raw" ? study.spec.metric : `${name} weights`}</dt>
              <dd>{short(Number(score))}</dd>
            </div>
          ))}
        </dl>
      )}
      <h3>{isCopy(segment) ? "Why it was copied" : "How it started"}</h3>
      <p>{sentence(reason.split(";")[0] ?? "")}</p>
      {segment.retrained && (
        <p class="banner">
          Its checkpoint was lost, and training these steps again gave another. This is the one in
          the trial's own history.
        </p>
      )}
      <Values segment={segment} />
      <Fate {...{ data, segment, select }} />
      {last_failure && (
        <>
          <h3>{failures > 0 ? counted(failures, "failed attempt") : "A failed attempt"}</h3>
          <pre class="log" tabIndex={0}>
            {last_failure.message}
          </pre>
        </>
      )}
      <h3>Lineage</h3>
      <Lineage segment={segment} select={select} />
      <h3>{detail?.log_is_whole === false ? "The end of its log" : "Log"}</h3>
      {detail?.log ? (
        <pre class="log" aria-label="Log" tabIndex={0}>
          {plain(detail.log)}
        </pre>
      ) : (
        detail && <p class="hint">It printed nothing.</p>
      )}
    </aside>
  );
}
