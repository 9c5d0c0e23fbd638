// The answers under /api/. Studies, one segment and workers are the gRPC API's messages in JSON.

/** A string for NaN and the infinities. */
export type Score = number | string;
export type Value = number | string | boolean;
export type Params = Record<string, Value>;

export interface Spec {
  metric: string;
  mode: "min" | "max";
  algorithm: string;
  population?: number;
  steps?: number;
  epochs?: number;
  seed: number | string;
  space: Record<string, { loguniform: number[]; log: boolean } | undefined>;
}

export interface Study {
  name: string;
  spec: Spec;
  state: string;
  reason: string;
  notes: string[];
  create_time: string;
  /** The time during which any segment was running. */
  active_seconds: number;
  trained_steps: number;
  planned_steps: number;
  committed_segments: number;
  running_segments: number;
  failed_attempts: number;
  retrained_segments: number;
  unarchived_checkpoints: number;
  /** It is paused until a full disk has room. */
  waits_for_room: boolean;
  last_failure?: { message: string };
  baseline_score?: Score;
  best?: { trial: number; step: number; score: number; segment: number; candidate: string };
}

export interface Trial {
  id: number;
  state: string;
  step: number;
  score: Score | null;
  params: Params;
  reason: string;
}

export type SegmentRow = [
  id: number,
  trial: number,
  parent: number,
  state: string,
  start: number,
  end: number,
  scores: Score[],
  params?: Params,
];

export interface SegmentDetail {
  segment: {
    reason: string;
    failures: number;
    last_failure?: { message: string };
    candidates: { name: string; score: Score }[];
    execution?: { precision: string };
  };
  log: string;
  log_is_whole: boolean;
}

/** Each entry sums up a stretch of steps. It is null if the stretch has no finite number. */
export interface Curve {
  trial: number | "best";
  metric: string;
  steps: number[];
  mean: (number | null)[];
  /** Left out where they equal the mean. */
  low?: (number | null)[];
  high?: (number | null)[];
  /** A character for each stretch: "N" if it has a NaN, "+" or "-" for an infinity, or ".". */
  flags: string;
}

export interface Histogram {
  step: number;
  edges: (number | null)[];
  counts: (number | null)[];
}

export interface Task {
  trial: number;
  segment: number;
  start_step: number;
  step: number;
  end_step: number;
}

export interface Worker {
  name: string;
  cpus: number;
  gpus: number;
  max_slots: number;
  /** Why it gets no new work, as in "is leaving"; empty if it does. */
  trouble: string;
  slots: { study: string; cpus: number; gpus: number[]; tasks: Task[] }[];
}

/** `live` says whether a scheduler is running. */
export interface Answers {
  studies: { live: boolean; studies: Study[] };
  study: { live: boolean; study: Study; trials: Trial[] };
  segments: SegmentRow[];
  segment: SegmentDetail;
  metrics: { numbers: string[]; histograms: string[] };
  curves: Curve[];
  histograms: Histogram[];
  workers: { live: boolean; workers: Worker[] };
}
