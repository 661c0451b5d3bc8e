"use strict";
// A test's text enters the page only as a text node. Long lists grow a part at a time, and the
// timeline is a canvas, so the page holds few elements however many tests there are.

const LANE = 20; // the height of a row of the timeline, in pixels
const LABELS = 52; // the width of the rows' names
const OPEN_FAILURES = 3;

const find = (selector) => document.querySelector(selector);
const counted = (number) => number.toLocaleString("en");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(2))}s`;
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}m${String(whole % 60).padStart(2, "0")}s`;
}

const runs = JSON.parse(find("#data").textContent);
for (const run of runs) {
  run.tests = run.tests.map(([id, state, seconds, details]) => {
    const text = `${id} ${details?.message ?? ""}`.toLowerCase();
    return { id, state, seconds, details, text, run, shown: true };
  });
  run.seconds = run.phases.reduce((sum, [, , seconds]) => sum + seconds, 0);
}
const tests = runs.flatMap((run) => run.tests);
const slowestFirst = [...tests].sort((a, b) => b.seconds - a.seconds);
const failures = tests
  .filter((test) => test.details)
  .sort((a, b) => (a.state === "flaky") - (b.state === "flaky"));

// The lists

function fill(section, items, size, render) {
  const list = section.querySelector(".items");
  const more = section.querySelector(".more");
  more.onclick = () => {
    const done = list.childElementCount;
    list.append(...items.slice(done, done + size).map((item, i) => render(item, done + i)));
    const left = items.length - list.childElementCount;
    more.textContent = `Show more (${counted(left)} left)`;
    more.hidden = !left;
  };
  list.replaceChildren();
  more.onclick();
  section.hidden = !items.length;
}

const stateOf = (test) => element("span", `state ${test.state}`, test.state);

function testRow(test) {
  return element(
    "tr",
    "",
    element("td", "", stateOf(test)),
    element("td", "id", test.id),
    element("td", "quiet", test.run.name),
    element("td", "number", duration(test.seconds)),
  );
}

/** pytest begins the lines of an error with `E`, often far down a long traceback. */
function marked(text) {
  const parts = text.split(/((?:^E {3}.*\n?)+)/m, 1000);
  const rest = text.slice(parts.join("").length);
  return [...parts.map((part, index) => (index % 2 ? element("b", "", part) : part)), rest];
}

function failureCard(test, place) {
  const { message, attempts = [], rerun, kept } = test.details;
  const gist = element("div", "message quiet", message.trim().split("\n").pop());
  const summary = element("summary", "", stateOf(test), element("span", "id", test.id), gist);
  const card = element("details", "failure", summary);
  const add = (title, text, className = "") => {
    if (text) card.append(element("h3", "", title), element("pre", className, ...marked(text)));
  };
  card.ontoggle = () => {
    for (const text of card.querySelectorAll("pre:has(b)")) {
      text.scrollTop = text.querySelector("b").offsetTop - text.clientHeight / 3;
    }
  };
  add(`Rerun, from ${test.run.name}`, rerun, "command");
  attempts.forEach(([, failure, output], index) => {
    const which = attempts.length > 1 ? `, attempt ${index + 1} of ${attempts.length}` : "";
    add(`Failure${which}`, failure);
    add(`Output${which}`, output);
  });
  if (!attempts.length) add("Failure", message);
  add("Its tmp_path is kept in", kept);
  card.open = place < OPEN_FAILURES && test.state !== "flaky";
  return card;
}

// The timeline

function tickStep(span) {
  const steps = [0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800];
  return steps.find((step) => span / step <= 10) ?? 3600 * Math.ceil(span / 36000);
}

function draw(run) {
  const { canvas } = run;
  const [width, height] = [canvas.clientWidth, LANE * (run.workers.length + 2)];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colours = {};
  for (const name of ["passed", "failed", "skipped", "phase", "line", "text", "quiet"]) {
    colours[name] = style.getPropertyValue(`--${name}`);
  }
  const scale = (run.scale = (width - LABELS - 30) / run.span);
  const write = (text, x, row, colour) => {
    pen.fillStyle = colours[colour];
    pen.fillText(text, x, row * LANE + 13);
  };
  const box = (start, seconds, row, colour, least) => {
    // A gap of a pixel parts neighbours, where they are wide enough to spare it.
    const length = seconds * scale > 3 ? seconds * scale - 1 : Math.max(seconds * scale, least);
    pen.fillStyle = colours[colour];
    pen.fillRect(LABELS + start * scale, row * LANE + 1, length, LANE - 3);
  };
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";

  for (let time = 0; time <= run.span; time += tickStep(run.span)) {
    pen.fillStyle = colours.line;
    pen.fillRect(LABELS + time * scale, 0, 1, height - 4);
    write(duration(time), LABELS + time * scale + 4, run.workers.length + 1, "quiet");
  }
  write("run", 0, 0, "quiet");
  for (const [name, start, seconds] of run.phases) {
    box(start, seconds, 0, "phase", 1);
    if (pen.measureText(name).width + 8 < seconds * scale) {
      write(name, LABELS + start * scale + 4, 0, "text");
    }
  }
  run.workers.forEach(([name, bars], lane) => {
    write(name, 0, lane + 1, "quiet");
    // Those that the filter hides go first and faint; failures go last, so that none is covered.
    const layer = ([test, , , outcome]) => run.tests[test].shown * (outcome === "failed" ? 2 : 1);
    for (const level of [0, 1, 2]) {
      let painted = -1; // many quick tests share a pixel, and one of them is enough
      for (const [, start, seconds, outcome] of bars.filter((bar) => layer(bar) === level)) {
        const end = Math.floor((start + seconds) * scale);
        if (end === painted && seconds * scale < 1) continue;
        painted = end;
        box(start, seconds, lane + 1, level ? outcome : "line", level === 2 ? 3 : 1);
      }
    }
  });
}

/** The phase or the attempt under the pointer. */
function pointedAt(run, event) {
  const time = (event.offsetX - LABELS) / run.scale;
  const row = Math.floor(event.offsetY / LANE);
  const within = (slack) => (bar) => time >= bar[1] - slack && time <= bar[1] + bar[2] + slack;
  if (row === 0) {
    const phase = run.phases.find(within(0));
    return phase && { text: `${phase[0]}: ${duration(phase[2])}` };
  }
  const near = (run.workers[row - 1]?.[1] ?? []).filter(within(2 / run.scale));
  const bar = near.find((each) => each[3] === "failed") ?? near.find(within(0)) ?? near[0];
  const id = bar && run.tests[bar[0]].id;
  return bar && { id, text: `${id}: ${bar[3]}, ${duration(bar[2])}` };
}

function showTip(text, event) {
  const tip = find("#tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY - tip.offsetHeight - 10}px`;
}

for (const run of runs) {
  // The shards of a tier share a scale, which shows how even they are.
  const shards = runs.filter((other) => other.target === run.target);
  run.span = Math.max(0.1, ...shards.map((shard) => shard.seconds));
  run.canvas = element("canvas", "");
  run.canvas.role = "img";
  run.canvas.ariaLabel = run.phases.map(([name, , time]) => `${name} ${duration(time)}`).join(", ");
  run.canvas.onmousemove = (event) => showTip(pointedAt(run, event)?.text, event);
  run.canvas.onmouseleave = (event) => showTip(null, event);
  run.canvas.onclick = (event) => {
    find("#words").value = pointedAt(run, event)?.id ?? "";
    applyFilter();
  };
  run.figure = element("div", "", element("h3", "", run.name), run.canvas);
  find("#timeline .items").append(run.figure);
}

const drawAll = () => runs.filter((run) => !run.figure.hidden).forEach(draw);

// The filter

function applyFilter() {
  const words = find("#words").value.toLowerCase().split(/\s+/).filter(Boolean);
  const state = find("#state").value;
  const chosen = runs[find("#run").value];
  for (const test of tests) {
    test.shown =
      (!state || test.state === state) &&
      (!chosen || test.run === chosen) &&
      words.every((word) => test.text.includes(word));
  }
  const shown = slowestFirst.filter((test) => test.shown);
  find("#count").value = `${counted(shown.length)} of ${counted(tests.length)} tests`;
  fill(find("#failures"), failures.filter((test) => test.shown), 25, failureCard);
  fill(find("#tests"), shown, 100, testRow);
  for (const run of runs) run.figure.hidden = Boolean(chosen) && run !== chosen;
  drawAll();
}

find("#filter").addEventListener("input", applyFilter);
addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
applyFilter();
