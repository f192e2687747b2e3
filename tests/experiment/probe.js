// Appended to a report. Replaces the page with JSON that describes what the browser rendered.
function inspectChart(canvas) {
  const chart = Chart.getChart(canvas);
  const { data: pixels, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const painted = ({ x, y }) => pixels[4 * (Math.round(y) * width + Math.round(x)) + 3] > 100;
  return chart.data.datasets.map(({ label, data }, index) => ({
    label,
    data,
    painted: chart.getDatasetMeta(index).data.every((mark) => painted(mark.getCenterPoint())),
  }));
}

const rendered = { charts: {}, title: document.querySelector("h1").textContent };
for (const canvas of document.querySelectorAll("canvas")) rendered.charts[canvas.id] = inspectChart(canvas);

document.querySelector("#alpha-choice button:last-child").click();
rendered.speed_at_last_alpha = inspectChart(document.querySelector("#speed-chart"))[0].data;
rendered.table = document.querySelector("#results-table").textContent;

const search = document.querySelector("#tree-search");
search.value = "onerror";
search.dispatchEvent(new Event("input"));
rendered.found = document.querySelector("#tree .found").textContent;
rendered.images = document.images.length;
rendered.ran = window.ran ?? false;
rendered.config = document.querySelector("#config").textContent;
document.documentElement.textContent = `SEEN${JSON.stringify(rendered).replace(/[<>&]/g, (letter) => `\\u00${letter.charCodeAt(0).toString(16)}`)}SEEN`;
