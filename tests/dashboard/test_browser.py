"""The web app, in Chromium, on real studies."""

import re

from playwright.sync_api import expect

from tests.dashboard.browser import wait_until_drawn
from tests.dashboard.toy import MARKUP, Site, held_toy, toy_job
from tests.end_to_end.proxy import Proxy
from tests.end_to_end.test_checkpoints import BULK, MEGABYTE, start_worker
from tests.end_to_end.trials import job, wait_for_reason

expect.set_options(timeout=60_000)

WINNER = [0xF5, 0x9E, 0x0B]
DANGER = [0xE1, 0x1D, 0x48]

# The box around the pixels of a colour, as shares of the canvas.
FIND_COLOUR = """(canvas, colour) => {
    const {width, height} = canvas;
    const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
    const box = {left: 1, top: 1, right: 0, bottom: 0};
    for (let i = 0; i < data.length; i += 4) {
        if (data[i + 3] < 200 || colour.some((c, k) => Math.abs(data[i + k] - c) > 4)) continue;
        const [x, y] = [(i / 4 % width) / width, Math.floor(i / 4 / width) / height];
        box.left = Math.min(box.left, x), box.right = Math.max(box.right, x);
        box.top = Math.min(box.top, y), box.bottom = Math.max(box.bottom, y);
    }
    return box.right > 0 ? box : null;
}"""


def visit(page, site, address):
    page.goto(f"{site.root}/#/{address}{'&' if '?' in address else '?'}token={site.token}")
    wait_until_drawn(page)


def chart(page, title):
    return page.get_by_label(re.compile(f"^{re.escape(title)}[: ]")).and_(page.locator(".plot"))


def painted(plot, colour):
    wait_until_drawn(plot.page)
    return plot.locator("canvas").first.evaluate(FIND_COLOUR, colour)


def picture(plot):
    wait_until_drawn(plot.page)
    return plot.locator("canvas").first.evaluate("canvas => canvas.toDataURL()")


def says(plot, words):
    expect(plot).to_have_attribute("aria-label", re.compile(re.escape(words)))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def column(page, index):
    return page.get_by_label("Trials", exact=True).locator(f"tbody td:nth-child({index})")


def copies(toy):
    return [row for row in toy.table("decisions", "toy") if row["action"] == "copy"]


def test_the_link_sets_the_token_once(page, site):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(site.root)
    expect(page.get_by_text("This page needs its token")).to_be_visible()
    page.get_by_label("Link or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The token is wrong")).to_be_visible()

    page.goto(site.link)
    expect(page.get_by_role("link", name="toy")).to_be_visible()
    assert site.token not in page.url
    page.reload()
    expect(page.get_by_role("row").filter(has_text="toy")).to_contain_text("100%")
    assert all(url.startswith((site.root, "data:")) and site.token not in url for url in requests)


def test_curves_show_every_trial_with_exploits_and_nan(page, toy, site):
    visit(page, site, "study/toy/curves")
    winner = {row["trial"] for row in toy.table("schedule", "toy")}
    assert len(winner) > 1
    loss = chart(page, "loss")
    says(loss, "9 curves")
    says(loss, "not always finite")
    assert painted(loss, WINNER)["right"] > 0.85
    assert painted(loss, DANGER)["right"] < 0.15  # The NaN at step 55.
    for name in "val_loss", "learning_rate", "weight_decay", "warmup_steps", "style":
        says(chart(page, name), "9 curves")

    trial = copies(toy)[0]["trial"]
    page.get_by_role("button", name=f"Trial {trial} ").click()
    button(page, "Only selected").click()
    says(loss, f"1 curve with {sum(row['trial'] == trial for row in copies(toy))} exploit")
    assert painted(loss, WINNER) is None


def test_every_control_changes_the_chart_and_the_address(page, site):
    visit(page, site, "study/toy/curves")
    loss = chart(page, "loss")
    seen = {picture(loss)}
    for change in [
        button(page, "Lineage").click,
        button(page, "Log scale for loss").click,
        button(page, "Fit outliers").click,
        lambda: page.get_by_label("Smoothing").fill("0.9"),
        lambda: loss.press("+"),
        lambda: loss.press("]"),
    ]:
        change()
        assert picture(loss) not in seen
        seen.add(picture(loss))
    last = picture(loss)
    page.reload()
    says(loss, "9 curves")
    assert picture(loss) == last


def test_zooming_moves_all_charts_and_shows_single_steps(page, site):
    visit(page, site, "study/toy/curves?trials=1&only=1&smoothing=0&outliers=1")
    loss = chart(page, "loss")
    says(loss, "1 curve")
    box = loss.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + 0.067 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.087 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    rates = chart(page, "learning_rate")
    expect(rates).to_have_attribute("aria-label", re.compile("steps 6[678] to 8[678]"))
    first, last = map(int, re.findall(r"\d+", rates.get_attribute("aria-label"))[-2:])
    wait_until_drawn(page)
    x = (77 - first) / (last - first)
    page.mouse.move(box["x"] + x * box["width"], box["y"] + 0.06 * box["height"])
    expect(page.get_by_role("tooltip")).to_have_text("1,000Trial 1, step 77")
    loss.dblclick()
    says(chart(page, "val_loss"), "steps 0 to 1,000")


def test_the_tree_leads_from_the_winner_to_its_root_by_keyboard(page, toy, site):
    visit(page, site, "study/toy/tree")
    tree, panel = chart(page, "Family tree"), page.get_by_label("Segment", exact=True)
    says(tree, "80 segments")
    path = painted(tree, WINNER)
    assert path["right"] - path["left"] > 0.8
    expect(panel.get_by_role("heading", level=2)).to_contain_text("winner")
    history = toy.table("history", "toy", "best", "--lineage")
    for row in history[::100][::-1]:
        expect(panel.get_by_role("heading", level=2)).to_contain_text(f"Trial {row['trial']} ")
        expect(panel).to_contain_text(f"Steps {row['step']} to")
        tree.press("ArrowLeft")
    expect(panel).to_contain_text("Drawn from the space")


def test_a_copy_shows_why_its_values_its_lineage_and_its_log(page, toy, site):
    decision = copies(toy)[0]
    trial, step = decision["trial"], decision["step"]
    visit(page, site, "study/toy/tree?layout=trials")
    box = chart(page, "Family tree").locator(".u-over").bounding_box()
    x, y = (step + 100) / 1000, (trial + 0.5) / 8
    page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])

    panel = page.get_by_label("Segment", exact=True)
    expect(panel).to_contain_text(decision["reason"].split(";")[0], ignore_case=True)
    donor = int(re.search(r"copies trial (\d+)", decision["reason"])[1])
    rates = [
        toy.table("history", "toy", who, "--from", at, "--to", at)[0]["learning_rate"]
        for who, at in [(trial, step), (donor, step), (trial, step + 1)]
    ]
    cells = panel.get_by_role("row", name="learning_rate").get_by_role("cell").all_inner_texts()
    assert [float(cell.strip("▲▼ ")) for cell in cells] == [float(f"{r:.4g}") for r in rates]
    expect(panel.get_by_label("Lineage").locator("b")).to_have_text(
        [f"Trial {donor}", f"Trial {trial}"]
    )
    log = f"<img src=x onerror=alert(1)> {trial} from {step + 1}"
    expect(panel.get_by_label("Log", exact=True)).to_have_text(log)
    assert page.locator("img").count() == 0


def test_trials_sort_and_compare(page, toy, site):
    visit(page, site, "study/toy/trials")
    trials = toy.table("trials", "toy")
    rates = [f"{rate:.4g}" for rate in sorted(row["learning_rate"] for row in trials)]
    button(page, "learning_rate").press("Enter")
    expect(column(page, 7)).to_have_text(rates)
    page.keyboard.press("Enter")
    expect(column(page, 7)).to_have_text(rates[::-1])
    button(page, "Trial").click()
    expect(column(page, 10)).to_have_text([row["style"] for row in trials])
    assert MARKUP in {row["style"] for row in trials}

    page.get_by_label("Select 2").check()
    page.get_by_label("Select 5").check()
    expect(page.get_by_label("Comparison").locator("thead th")).to_have_text(["Trial 2", "Trial 5"])
    page.get_by_text("Compare their curves").click()
    says(chart(page, "loss"), "2 curves")


def test_an_overflowing_layer_stands_out(page, site):
    visit(page, site, "study/toy/layers")
    expect(page.get_by_role("status")).to_have_text("Not finite in block.10")
    titles = ["loss_scale", "Norm by layer", "block.10", "<i>head</i>", "block.2", "embed"]
    expect(page.get_by_role("heading", level=3)).to_have_text(titles)
    red = painted(chart(page, "The norms"), DANGER)
    assert 0.35 < red["top"] < red["bottom"] < 0.62  # The third row of four.
    assert painted(chart(page, "block.10"), DANGER)
    assert painted(chart(page, "embed"), DANGER) is None


def test_studies_compare(page, toy, site):
    visit(page, site, "")
    page.get_by_label("Select toy").check()
    page.get_by_label("Select wide").check()
    page.get_by_text("Compare 2 studies").click()
    scores = [f"{toy.table('best', name)[0]['score']:.4g}" for name in ("toy", "wide")]
    expect(page.get_by_role("row", name="best score").get_by_role("cell")).to_have_text(scores)
    for title in "Best val_loss,", "val_loss", "loss", "learning_rate":
        says(chart(page, title), "2 curves")


def test_a_wide_funnel_in_the_dark(page, toy, site):
    count = len(toy.table("trials", "wide"))
    assert count >= 256
    page.emulate_media(color_scheme="dark")
    visit(page, site, "study/wide/curves")
    says(chart(page, "averaged/val_loss"), f"{count + 1} curves")
    assert painted(chart(page, "loss"), WINNER) is None
    button(page, "Use the light theme").click()
    assert painted(chart(page, "loss"), WINNER)
    page.get_by_role("link", name="Family tree").click()
    for layout in "By score", "By trial", "Families":
        button(page, layout).click()
        assert painted(chart(page, "Family tree"), WINNER)
    page.get_by_role("link", name="Trials").click()
    expect(column(page, 2)).to_have_count(min(count, 300))


def test_a_running_study_is_followed_past_the_end_of_lineal_run(page, lineal):
    run = held_toy(lineal, step=50, population=2, steps=200)
    page.goto(run.site.link)
    says(chart(page, "loss"), "1 curve")
    expect(page.get_by_text("Time left")).to_be_visible()
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("listitem")).to_contain_text("Trial 0step 50 of 100")
    page.go_back()
    says(chart(page, "loss"), "1 curve")

    run.release()
    assert run.wait() == 0
    expect(page.get_by_role("alert")).to_contain_text("lineal dashboard")
    Site.serve(lineal, listen=f"127.0.0.1:{run.site.port}")
    says(chart(page, "loss"), "3 curves")
    expect(page.get_by_role("heading", level=1)).to_have_text("toy finished")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_empty_and_failed_states_say_what_to_do(page, lineal):
    site = Site.serve(lineal)
    visit(page, site, "")
    expect(page.get_by_role("status")).to_contain_text("lineal run job.yaml")
    visit(page, site, "workers")
    expect(page.get_by_role("status")).to_contain_text("No scheduler is running")

    job = toy_job(lineal, population=2, command="echo '<u>broken</u>'; exit 3")
    lineal.refused("run", job, "--no-dashboard")
    visit(page, site, "study/tpy")
    expect(page.get_by_role("status")).to_contain_text('Did you mean "toy"')
    for view, words in [
        ("curves", "No points yet"),
        ("tree", "failed attempt"),
        ("trials", "Trial 1"),
        ("layers", "No histograms"),
    ]:
        visit(page, site, f"study/toy/{view}")
        expect(page.get_by_role("main")).to_contain_text("<u>broken</u>")
        expect(page.get_by_role("main")).to_contain_text(words)


def test_steps_that_were_trained_again_are_drawn_once(lineal, page):
    lineal.start_scheduler("--no-dashboard")
    lost = start_worker(lineal, "a", Proxy(lineal, MEGABYTE // 2))
    noisy = "random.Random.gauss = lambda *_: random.random()"
    lineal("submit", job(lineal, start=noisy, end=BULK))
    wait_for_reason(lineal, "Waiting for checkpoints to reach the archive", trained_steps=80)
    site = Site.serve(lineal)
    visit(page, site, "study/study")
    expect(page.get_by_text("Not yet archived")).to_be_visible()
    lost.kill()
    lost.wait()
    start_worker(lineal, "a")
    lineal("watch", "study")

    rows = site.ask("segments", study="study")
    places = {row[0]: place for place, row in enumerate(rows)}
    assert all(places[row[2]] < places[row[0]] for row in rows if row[2])
    twins = [row[0] for row in rows if [r[1:5:3] for r in rows].count(row[1:5:3]) > 1]
    assert len(twins) >= 2
    page.goto("about:blank")
    for segment in twins[:2]:
        visit(page, site, f"study/study/tree?segment={segment}")
        expect(page.get_by_label("Segment", exact=True)).to_contain_text("Its checkpoint was lost")
    expect(page.get_by_label("Family tree of 16 segments")).to_be_visible()
    expect(page.get_by_text("Segments trained again")).to_be_visible()
