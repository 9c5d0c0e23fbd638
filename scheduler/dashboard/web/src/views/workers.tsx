import type { Task, Worker } from "../data/api";
import { useAnswer } from "../data/fetch";
import { counted, whole } from "../format";
import { href } from "../route";
import { Badge, Failure, Meter, Notice } from "../widgets";

function Training({ study, task }: { study: string; task: Task }) {
  const { trial, segment, start_step: start, step, end_step: end } = task;
  return (
    <>
      <p>
        <a href={href(["study", study, "tree"], { segment })}>Trial {trial}</a>
        <span class="hint push">
          step {whole(step)} of {whole(end)}
        </span>
      </p>
      <Meter share={(step - start) / (end - start)} label={`Segment of trial ${trial}`} />
    </>
  );
}

function WorkerCard({ worker }: { worker: Worker }) {
  const { name, cpus, gpus, max_slots, slots, trouble } = worker;
  const busy = slots.filter(({ tasks }) => tasks.length > 0).length;
  const size = [
    counted(cpus, "core"),
    gpus > 0 && counted(gpus, "GPU"),
    max_slots > 0 && counted(max_slots, "slot"),
  ];
  return (
    <section class="card" aria-label={name}>
      <div class="toolbar">
        <h2>{name}</h2>
        <span class="hint">{size.filter(Boolean).join(" · ")}</span>
        <span class="hint push">{counted(busy, "slot")} busy</span>
      </div>
      {trouble && <p class="banner bad inset">It {trouble}.</p>}
      {slots.length === 0 && !trouble && <p class="hint inset">It is waiting for a study.</p>}
      <ul class="slots">
        {slots.map((slot, index) => (
          <li key={index}>
            <p>
              <a href={href(["study", slot.study])}>
                <b>{slot.study}</b>
              </a>
              <span class="hint">
                {[counted(slot.cpus, "core"), ...slot.gpus.map((gpu) => `GPU ${gpu}`)].join(" · ")}
              </span>
              <span class="push">
                <Badge state={slot.tasks.length > 0 ? "running" : "idle"} />
              </span>
            </p>
            {slot.tasks.length === 0 && (
              <p class="hint">Its process is warm for the next segment.</p>
            )}
            {slot.tasks.map((task) => (
              <Training key={task.segment} study={slot.study} task={task} />
            ))}
          </li>
        ))}
      </ul>
    </section>
  );
}

export function Workers() {
  const { data, error } = useAnswer("workers", {});
  if (!data) return error === undefined ? <div aria-busy /> : <Failure error={error} />;
  if (data.workers.length === 0) {
    return (
      <Notice title={data.live ? "No worker is connected" : "No scheduler is running"}>
        <p>
          Workers appear here while <code>lineal run</code> is training, or once{" "}
          <code>lineal worker</code> has joined a <code>lineal scheduler</code>.
        </p>
      </Notice>
    );
  }
  return (
    <>
      <div class="heading">
        <h1>Workers</h1>
      </div>
      <div class="stack">
        {data.workers.map((worker, index) => (
          <WorkerCard key={index} worker={worker} />
        ))}
      </div>
    </>
  );
}
