import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Value } from "./data/api";
import { naturalOrder, whole } from "./format";
import { route, update } from "./route";

const ROWS_AT_FIRST = 300;

export interface Column<Row> {
  title: string;
  /** What names it in the address, if the title might be another column's too. */
  key?: string;
  /** What it is sorted by. Undefined comes last in both directions. */
  value: (row: Row) => Value | undefined;
  cell: (row: Row) => ComponentChildren;
  numeric?: boolean;
}

interface Props<Row> {
  label: string;
  rows: Row[];
  columns: Column<Row>[];
  name: (row: Row) => string;
  selected: string[];
  onSelect: (name: string) => void;
}

function compare(a: Value | undefined, b: Value | undefined, direction: number): number {
  if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
  const numbers = typeof a === "number" && typeof b === "number";
  return direction * (numbers ? a - b : naturalOrder(String(a), String(b)));
}

/** Its rows can be selected, and sorted by any column. */
export function Table<Row>({ label, rows, columns, name, selected, onSelect }: Props<Row>) {
  const { query } = route.use();
  const [limit, setLimit] = useState(ROWS_AT_FIRST);
  const keyOf = (column: Column<Row>) => column.key ?? column.title.toLowerCase();
  const by = columns.find((column) => keyOf(column) === query.get("sort"));
  const falling = query.has("falling");
  const sorted = by
    ? rows.toSorted((a, b) => compare(by.value(a), by.value(b), falling ? -1 : 1))
    : rows;
  return (
    <div class="card scroll">
      <table aria-label={label}>
        <thead>
          <tr>
            <td class="check" />
            {columns.map((column) => (
              <th
                key={keyOf(column)}
                class={column.numeric ? "number" : ""}
                aria-sort={column !== by ? undefined : falling ? "descending" : "ascending"}
              >
                <button
                  onClick={() =>
                    update({ sort: keyOf(column), falling: column === by && !falling })
                  }
                >
                  {column.title}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {sorted.slice(0, limit).map((row) => (
            <tr key={name(row)} class={selected.includes(name(row)) ? "selected" : ""}>
              <td class="check">
                <input
                  type="checkbox"
                  aria-label={`Select ${name(row)}`}
                  checked={selected.includes(name(row))}
                  onChange={() => onSelect(name(row))}
                />
              </td>
              {columns.map((column) => (
                <td key={keyOf(column)} class={column.numeric ? "number" : ""}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <button class="more" onClick={() => setLimit(Infinity)}>
          Show all {whole(rows.length)}
        </button>
      )}
    </div>
  );
}

/** A column for each of the things compared. A row whose cells differ stands out. */
export function Comparison(props: { heads: ComponentChildren[]; rows: [string, string[]][] }) {
  return (
    <div class="card scroll">
      <table class="comparison" aria-label="Comparison">
        <thead>
          <tr>
            <td />
            {props.heads.map((head, index) => (
              <th key={index}>{head}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map(([title, cells], row) => (
            <tr key={row} class={new Set(cells).size > 1 ? "differs" : ""}>
              <th scope="row">{title}</th>
              {cells.map((cell, index) => (
                <td key={index}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
