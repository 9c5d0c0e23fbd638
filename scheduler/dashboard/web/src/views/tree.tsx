import { useMemo } from "preact/hooks";
import type { Owner } from "../charts/line_chart";
import { extent, linear, logarithm, shareOf } from "../charts/scale";
import { type Layout, TreeChart } from "../charts/tree_chart";
import { generations } from "../charts/tree_layout";
import { useZoom } from "../charts/zoom";
import { lineageOf, type Segment } from "../data/family";
import { badness, isLogarithmic, type StudyData } from "../data/study";
import { naturalOrder, valueText } from "../format";
import { numberSetting, route, update } from "../route";
import { rampColor, seriesColor, type Theme, theme } from "../theme";
import { Ramp, Select, Swatch, Switch, ZoomState } from "../widgets";
import { ParamFigure, type Path, winnerPath } from "./figures";
import { SegmentPanel } from "./segment";

const LAYOUTS: [Layout, string][] = [
  ["families", "Families"],
  ["trials", "By trial"],
  ["score", "By score"],
];

/** The palest end of the ramp would vanish in the background. */
const RAMP_START = 0.14;

interface Coloring {
  color: (segment: Segment) => string;
  /** The words at the two ends of the ramp, if it uses the ramp. */
  ends?: [string, string];
}

function coloring({ family, study: { spec } }: StudyData, by: string, colors: Theme): Coloring {
  const shade = (share: number) => rampColor(colors, RAMP_START + (1 - RAMP_START) * share);
  if (by === "trial") return { color: ({ trial }) => seriesColor(colors, trial) };
  const name = family.varied.find((each) => by === `param.${each}`);
  if (name === undefined) {
    const shares = new Map<Segment, number>();
    for (const generation of generations(family.segments)) {
      generation.sort((a, b) => badness(spec, a.score) - badness(spec, b.score));
      generation.forEach((segment, rank) =>
        shares.set(segment, 1 - (rank / (generation.length - 1) || 0)),
      );
    }
    return { color: (segment) => shade(shares.get(segment) ?? 0), ends: ["worst", "best"] };
  }
  const values = family.segments.map(({ params }) => params[name]);
  if (!values.every((value) => typeof value === "number")) {
    const labels = [...new Set(values.map(String))].sort(naturalOrder);
    return { color: ({ params }) => seriesColor(colors, labels.indexOf(String(params[name]))) };
  }
  const place = isLogarithmic(spec, name) ? logarithm : linear;
  const [low, high] = extent(values);
  return {
    color: ({ params }) => shade(shareOf(place(Number(params[name])), [place(low), place(high)])),
    ends: [valueText(low), valueText(high)],
  };
}

/** The whole tree as faint lines, each from a fork to a tip, and over them two lineages. */
function treePaths(
  { family, winner }: StudyData,
  selected: Segment | undefined,
  colors: Theme,
): Path[] {
  const paths = family.segments
    .filter((segment) => segment.parent?.children[0] !== segment)
    .map((first): Path => {
      const segments = [];
      for (let next: Segment | undefined = first; next; next = next.children[0])
        segments.push(next);
      const label = `Trial ${first.trial} from step ${first.start + 1}`;
      const pick = () => update({ segment: first.id });
      const owner: Owner = {
        label,
        color: colors.faint,
        weight: "faint",
        exploits: [],
        jumps: false,
        pick,
      };
      return { owner, trial: first.trial, segments, lastStep: Infinity };
    });
  if (selected && !winner.includes(selected)) {
    paths.push(winnerPath(lineageOf(selected), colors.ink, "The selected lineage"));
  }
  return [...paths, winnerPath(winner, colors.winner)];
}

export function Tree({ data }: { data: StudyData }) {
  const { family, winner, study } = data;
  const { query } = route.use();
  const colors = theme.use();
  const zoom = useZoom(family.lastStep);
  const [layout] = LAYOUTS.find(([key]) => key === query.get("layout")) ?? ["families" as const];
  const by = query.get("color") ?? "rank";
  const { color, ends } = useMemo(() => coloring(data, by, colors), [family, by, colors]);
  const selected =
    family.byId.get(numberSetting(query, "segment") ?? 0) ?? winner.at(-1) ?? family.segments[0];
  const select = (segment: Segment) => update({ segment: segment.id });
  const paths = useMemo(
    () => treePaths(data, selected, colors),
    [family, winner.at(-1), selected, colors],
  );

  return (
    <div class="columns">
      <section class="card">
        <div class="toolbar">
          <Switch
            label="Layout"
            value={layout}
            options={LAYOUTS}
            onChange={(key) => update({ layout: key })}
          />
          <Select
            label="Colour"
            value={by}
            options={[
              ["rank", "Colour by rank"],
              ["trial", "Colour by trial"],
              ...family.varied.map((name) => [`param.${name}`, `Colour by ${name}`] as const),
            ]}
            onChange={(key) => update({ color: key })}
          />
          {ends && <Ramp low={ends[0]} high={ends[1]} />}
          <ZoomState zoom={zoom} />
        </div>
        <figure>
          <TreeChart {...{ data, layout, zoom, color, selected, select }} />
        </figure>
        <p class="key">
          <span>
            <Swatch color={colors.winner} /> the winner's lineage
          </span>
          <span>
            <i class="circle" /> goes on with its own weights
          </span>
          <span>
            <i class="diamond" /> copies another trial
          </span>
          <span>
            <i class="cross">×</i> NaN or failed
          </span>
        </p>
        {family.varied.map((name) => (
          <ParamFigure key={name} spec={study.spec} {...{ name, paths, zoom }} />
        ))}
      </section>
      {selected && (
        <SegmentPanel key={selected.id} data={data} segment={selected} select={select} />
      )}
    </div>
  );
}
