import "uplot/dist/uPlot.min.css";
import "./style.css";
import { render } from "preact";
import { useEffect } from "preact/hooks";
import { FONT } from "./charts/plot";
import { connection, keepFresh } from "./data/fetch";
import { keepToken, route, token } from "./route";
import { switchTheme, theme } from "./theme";
import { Compare } from "./views/compare";
import { Studies } from "./views/studies";
import { StudyPage } from "./views/study";
import { Workers } from "./views/workers";
import { Failure, Notice } from "./widgets";

function SignIn() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const text = (form.elements.namedItem("token") as HTMLInputElement).value;
    keepToken(text.replace(/.*token=/, "").trim());
    connection.set("ok");
  };
  return (
    <Notice title={token.use() ? "The token is wrong" : "This page needs its token"}>
      <p>
        Open the link that <code>lineal run</code>, <code>lineal scheduler</code> or{" "}
        <code>lineal dashboard</code> printed, or paste it here. The browser then remembers it.
      </p>
      <form onSubmit={submit}>
        <input
          name="token"
          type="password"
          aria-label="Link or token"
          placeholder="Link or token"
        />
        <button>Open</button>
      </form>
    </Notice>
  );
}

function Page({ path: [page, name, view] }: { path: string[] }) {
  if (page === undefined) return <Studies />;
  if (page === "study" && name) return <StudyPage key={name} name={name} view={view} />;
  if (page === "compare") return <Compare />;
  if (page === "workers") return <Workers />;
  return <Failure error="There is no page at this address." />;
}

function App() {
  const { path } = route.use();
  const state = connection.use();
  const other = theme.use().name === "dark" ? "light" : "dark";
  useEffect(() => {
    document.title = [path[1] ?? path[0] ?? "studies", "Lineal"].join(" · ");
  }, [path]);
  useEffect(() => connection.set("ok"), [token.use()]);
  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <path d="M3 12c9 0 7 8 18 8M10 10.2c3 0 4 1.8 11 1.8" />
            <path d="M3 12c9 0 7-8 18-8" class="won" />
          </svg>
          Lineal
        </a>
        <nav aria-label="Pages">
          <a href="#/" aria-current={path[0] === "workers" ? undefined : "page"}>
            Studies
          </a>
          <a href="#/workers" aria-current={path[0] === "workers" ? "page" : undefined}>
            Workers
          </a>
        </nav>
        <button class="push quiet" aria-label={`Use the ${other} theme`} onClick={switchTheme}>
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <circle cx="12" cy="12" r="8" />
            <path d="M12 4a8 8 0 0 1 0 16z" fill="currentColor" />
          </svg>
        </button>
      </header>
      <main>
        {state === "lost" && (
          <p class="banner" role="alert">
            The dashboard has stopped, as it does when <code>lineal run</code> ends. Start{" "}
            <code>lineal dashboard</code> to see the rest.
          </p>
        )}
        {state === "refused" ? <SignIn /> : <Page path={path} />}
      </main>
    </>
  );
}

// A canvas would keep the fallback font.
await document.fonts.load(`11px ${FONT}`);
render(<App />, document.body);
void keepFresh();
