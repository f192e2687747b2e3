const makeCell = (...children) => createElement("td", {}, ...children);
const makeTable = (headings, rows) =>
  createElement("table", {},
    createElement("thead", {}, createElement("tr", {}, headings.map((text) => createElement("th", {}, text)))),
    createElement("tbody", {}, rows));

function makeEstimateCell(estimate, format) {
  if (!estimate) return makeCell();
  return makeCell(format(estimate.mean), estimate.ci95 === null ? null : createElement("small", {}, ` ± ${formatReward(estimate.ci95)}`));
}

/** Colors the cell if the confidence interval excludes zero. */
function makeDifferenceCell({ difference }) {
  const node = makeEstimateCell(difference, formatSigned);
  if (difference?.ci95 != null && Math.abs(difference.mean) > difference.ci95) {
    node.className = difference.mean > 0 ? "better" : "worse";
  }
  return node;
}

function makeBarCell(result, results) {
  const ends = results.flatMap((other) => getInterval(other.reward));
  const [low, high] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  const toPercent = (length) => `${(100 * length) / (high - low || 1)}%`;
  const makeSegment = (from, to, className) => {
    const node = createElement("i", { className });
    Object.assign(node.style, { left: toPercent(Math.min(from, to) - low), width: toPercent(Math.abs(to - from)) });
    return node;
  };
  return makeCell(createElement("div", { className: "bar" }, makeSegment(0, result.reward.mean, result.family),
    makeSegment(...getInterval(result.reward), "interval")));
}

function makeMetricColumn(heading, metric) {
  return [heading, ({ [metric]: { mean, ci95 } }) =>
    createElement("td", { title: ci95 === null ? "" : `± ${ci95.toFixed(4)}` }, mean.toFixed(4))];
}

/** `detail` holds the [heading, makeCell] pairs of the columns between the rewards and the times. */
function makeResultTable(standings, results, withBars, detail) {
  const columns = [
    ["", ({ name }) => makeCell(name)],
    ...(withBars ? [["", (result) => makeBarCell(result, results)]] : []),
    [study.targets ? primaryMetric : "Reward", (result) => makeEstimateCell(result.reward, formatReward)],
    [`Minus ${standings.reference}`, (result) => makeDifferenceCell(result.reward)],
    ...detail,
    ["Training", (result) => makeCell(formatSeconds(result.training_seconds))],
    ["Decision", (result) => makeCell(formatMicroseconds(result.decision_microseconds))],
  ];
  const rows = results.map((result) =>
    createElement("tr", { className: result.name === standings.reference ? "reference" : "" },
      columns.map(([, makeColumnCell]) => makeColumnCell(result))));
  for (const [name, { skipped, by_alpha }] of Object.entries(standings.methods)) {
    if (!skipped) continue;
    const reason = `${by_alpha.length ? "Unfinished" : "Skipped"}: ${skipped}`;
    rows.push(createElement("tr", {}, makeCell(name), createElement("td", { className: "reason", colSpan: columns.length - 1 }, reason)));
  }
  return makeTable(columns.map(([heading]) => heading), rows);
}

function makeMainTable(results) {
  const seedDeviationColumn = ["Seed SD", (result) => makeCell(result.reward.seed_sd === null ? "" : formatReward(result.reward.seed_sd))];
  const metrics = Object.entries({ Precision: "precision", Recall: "recall", F1: "f1", [`NDCG@${settings.k}`]: `ndcg@${settings.k}` })
    .concat(nextItemMetrics.slice(1).map((metric) => [metric, metric]))
    .filter(([, metric]) => results.every((result) => metric in result));
  return makeResultTable(study, sortByReward(results), true,
    [...(settings.seeds > 1 ? [seedDeviationColumn] : []), ...metrics.map((pair) => makeMetricColumn(...pair))]);
}

function makeTuningTable(tuned) {
  const makeAttemptCell = (attempt, chosen) =>
    createElement("td", { className: "try" },
      createElement("span", { className: attempt.value === chosen ? "chosen" : "" }, `${attempt.value} → ${attempt.score.toFixed(4)}`),
      createElement("small", {}, `${formatSeconds(attempt.training_seconds)}, ${formatMicroseconds(attempt.decision_microseconds)}`));
  return createElement("table", {}, tuned.map(([name, { tuning }]) =>
    createElement("tr", {},
      createElement("td", { className: "try" }, name, createElement("small", {}, `${tuning.setting} → ${tuning.metric}`)),
      tuning.tries.map((attempt) => makeAttemptCell(attempt, tuning.chosen)))));
}
