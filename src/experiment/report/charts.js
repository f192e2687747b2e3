// Maps a canvas id to the function that builds its chart's configuration, to redraw it on a theme change.
const chartConfigBuilders = new Map();

function drawChart(id, buildConfig) {
  chartConfigBuilders.set(id, buildConfig);
  Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false });
  Object.assign(Chart.defaults, { color: getColor("soft"), borderColor: getColor("line") });
  Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 18, boxHeight: 1 });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.getChart(id)?.destroy();
  new Chart(id, buildConfig());
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  chartConfigBuilders.forEach((buildConfig, id) => drawChart(id, buildConfig));
});

const makeAxis = (text, overrides = {}) => ({ title: { display: true, text }, ...overrides });
const makeLine = (label, data, name, overrides = {}) => ({
  label, data, borderColor: getColor(name), backgroundColor: getColor(name), borderWidth: 2, ...overrides,
});

/** Draws each point's label at the nearest position that overlaps no point and no other label. */
const pointLabelPlugin = {
  id: "pointNames",
  afterDatasetsDraw(chart) {
    const { ctx, chartArea: area } = chart;
    const points = chart.getDatasetMeta(0).data;
    const occupied = points.map(({ x, y }) => ({ x: x - 5, y, width: 10 }));
    const doBoxesOverlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < 12;
    const isFree = (box) => box.x >= area.left && box.x + box.width <= chart.width && box.y > 5 &&
      box.y < area.bottom - 5 && !occupied.some((other) => doBoxesOverlap(box, other));
    ctx.save();
    ctx.font = `12px ${Chart.defaults.font.family}`;
    ctx.textBaseline = "middle";
    points.forEach(({ x, y, options }, index) => {
      const { name } = chart.data.datasets[0].data[index];
      const { width } = ctx.measureText(name);
      const positions = [0, -13, 13, -26, 26, -39, 39].flatMap((offset) =>
        [x + 9, x - 9 - width].map((left) => ({ x: left, y: y + offset, width })));
      const position = positions.find(isFree) ?? positions[0];
      occupied.push(position);
      Object.assign(ctx, { strokeStyle: getColor("card"), lineWidth: 3, lineJoin: "round" });
      ctx.strokeText(name, position.x, position.y);
      Object.assign(ctx, { fillStyle: options.backgroundColor, strokeStyle: options.backgroundColor, lineWidth: 1 });
      ctx.fillText(name, position.x, position.y);
      if (position.y !== y) ctx.stroke(new Path2D(`M${x} ${y}L${position.x > x ? x + 7 : x - 7} ${position.y}`));
    });
    ctx.restore();
  },
};

function plotSpeed(results) {
  // The random baseline is far below the others, and would compress the y axis.
  const worst = sortByReward(results).at(-1);
  const outlier = results.length > 4 && worst.name === "random" ? worst : null;
  find("#speed-note").textContent = outlier ? `Random, at ${formatReward(outlier.reward.mean)}, is not shown.` : "";
  const points = sortByReward(results).filter((result) => result !== outlier).map(({ name, family, ...result }) => ({
    name, family, x: result.decision_microseconds, y: result.reward.mean,
  }));
  const frontier = points.filter((point) => !points.some((other) => other.x < point.x && other.y >= point.y));
  const exponents = points.map(({ x }) => Math.log10(x));
  drawChart("speed-chart", () => ({
    type: "scatter",
    data: { datasets: [
      { data: points, pointRadius: 5, borderWidth: 0, backgroundColor: points.map(({ family }) => getColor(family)) },
      makeLine("", frontier, "other", { showLine: true, pointRadius: 0, pointHitRadius: 0, borderWidth: 1, borderDash: [4, 4] }),
    ] },
    options: {
      scales: {
        x: makeAxis("Microseconds per decision, on one thread", {
          type: "logarithmic",
          min: 10 ** Math.floor(Math.min(...exponents) - 0.05),
          max: 10 ** Math.ceil(Math.max(...exponents) + 0.05),
          afterBuildTicks: (scale) => { scale.ticks = scale.ticks.filter((tick) => tick.major); },
          ticks: { callback: formatBrief },
        }),
        y: makeAxis(rewardName, { grace: "5%" }),
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          filter: ({ datasetIndex }) => datasetIndex === 0,
          callbacks: { label: ({ raw }) => `${raw.name}: ${formatReward(raw.y)} at ${formatMicroseconds(raw.x)}` },
        },
      },
    },
    plugins: [pointLabelPlugin],
  }));
}

function plotCurves(results, unit) {
  const trainedMethods = results.filter(({ curve }) => curve.length);
  find("#curves").hidden = !trainedMethods.length;
  if (!trainedMethods.length) return;
  drawChart("curves-chart", () => ({
    type: "scatter",
    data: { datasets: trainedMethods.map(({ name, curve }, index) =>
      makeLine(name, curve.map((point) => ({ x: point[unit], y: point.reward })), `series-${index % 5}`,
        { showLine: true, pointRadius: curve.length > 12 ? 0 : 2.5, pointHitRadius: 6 })) },
    options: {
      scales: { x: makeAxis(`Training ${unit}`, { min: 0 }), y: makeAxis(simulatorRewardName) },
      plugins: { tooltip: { callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${formatReward(raw.y)}` } } },
    },
  }));
}

function plotSweep(id, sweep) {
  const results = getResultsAt(sweep, 0);
  const getBarColors = () => results.map(({ name }) => getColor(name === sweep.reference ? "other" : "ours"));
  drawChart(id, () => ({
    type: "bar",
    data: {
      labels: results.map(({ name }) => name),
      datasets: [
        { label: "95% interval", data: results.map((result) => getInterval(result.reward)), barThickness: 2, backgroundColor: getColor("ink") },
        { label: rewardName, data: results.map((result) => result.reward.mean), maxBarThickness: 22, borderRadius: 3, backgroundColor: getBarColors() },
      ],
    },
    options: {
      indexAxis: "y",
      datasets: { bar: { grouped: false } },
      scales: { x: makeAxis(rewardName), y: { grid: { display: false }, ticks: { autoSkip: false } } },
      plugins: { legend: { display: false } },
    },
  }));
}

function plotStreaks(rows) {
  const getPoints = (field) => rows.map((row) => ({ x: row.run, y: row[field], ratings: row.ratings }));
  drawChart("streaks-chart", () => ({
    type: "scatter",
    data: { datasets: [
      makeLine("The next rating", getPoints("mean_rating"), "ours", { showLine: true }),
      makeLine("Those users' overall mean rating", getPoints("mean_of_users"), "other", { showLine: true, pointRadius: 0, borderDash: [4, 4] }),
    ] },
    options: {
      scales: { x: makeAxis("← dislikes in a row   ·   likes in a row →", { ticks: { precision: 0 } }), y: makeAxis("Mean rating") },
      plugins: { tooltip: { callbacks: { label: ({ raw }) => `${raw.y.toFixed(2)}, over ${formatCount(raw.ratings)} ratings` } } },
    },
  }));
}
