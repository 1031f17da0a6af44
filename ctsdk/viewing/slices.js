// Planes through a stack of 16-bit codes. `stack` describes it, with all triples in the order z, y, x.
const { shape, sizes, origin, low, step, planes, unit } = stack;
const codes = new Uint16Array(await unpack(document.getElementById("codes").textContent));
const strides = [shape[1] * shape[2], shape[2], 1];
const at = shape.map((count, axis) => (planes.length > 1 || axis ? count >> 1 : 0));
const [black, white, readout] = ["black", "white", "readout"].map((id) => document.getElementById(id));
const clamp = (index, axis) => Math.max(0, Math.min(shape[axis] - 1, index));
const short = (number) => Number(number.toPrecision(4));

const panels = [...document.querySelectorAll(".plane")].map((figure, number) => {
  const normal = planes[number], [up, across] = [0, 1, 2].filter((axis) => axis !== normal);
  const [canvas, slider, caption] = ["canvas", "input", "figcaption"].map((tag) => figure.querySelector(tag));
  // A volume's axes point up, and a projection's rows run down.
  const row = (line) => (planes.length > 1 ? shape[up] - 1 - line : line);
  const ratio = (shape[across] * sizes[across]) / (shape[up] * sizes[up]);
  Object.assign(canvas, { width: shape[across], height: shape[up] });
  canvas.parentElement.style.cssText = `aspect-ratio: ${ratio}; width: min(100%, ${70 * ratio}vh)`;
  slider.max = shape[normal] - 1;
  slider.oninput = () => move(normal, Number(slider.value));
  canvas.onwheel = (event) => (event.preventDefault(), move(normal, at[normal] + Math.sign(event.deltaY)));
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    at[up] = clamp(row(Math.floor((event.offsetY / canvas.clientHeight) * shape[up])), up);
    move(across, Math.floor((event.offsetX / canvas.clientWidth) * shape[across]));
  };
  return { normal, up, across, row, canvas, slider, caption };
});

function move(axis, index) {
  at[axis] = clamp(index, axis);
  draw();
}

function draw() {
  const first = (black.value - low) / step, gain = (255 * step) / (white.value - black.value || step);
  const place = (axis) => short(origin[axis] + at[axis] * sizes[axis]);
  for (const { normal, up, across, row, canvas, slider, caption } of panels) {
    const image = new ImageData(canvas.width, canvas.height), pixels = image.data;
    for (let line = 0, out = 0; line < canvas.height; line++) {
      const start = at[normal] * strides[normal] + row(line) * strides[up];
      for (let column = 0; column < canvas.width; column++, out += 4) {
        pixels[out] = pixels[out + 1] = pixels[out + 2] = (codes[start + column * strides[across]] - first) * gain;
        pixels[out + 3] = 255;
      }
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
    canvas.parentElement.style.setProperty("--x", `${(100 * (at[across] + 0.5)) / shape[across]}%`);
    canvas.parentElement.style.setProperty("--y", `${(100 * (row(at[up]) + 0.5)) / shape[up]}%`);
    slider.value = at[normal];
    caption.textContent = planes.length > 1
      ? `${"zyx"[normal]} = ${place(normal)} ${unit}; ${"zyx"[across]} to the right, ${"zyx"[up]} up`
      : `View ${origin[0] + at[0] * sizes[0]}`;
  }
  const value = short(low + step * codes[at[0] * strides[0] + at[1] * strides[1] + at[2]]);
  readout.textContent = planes.length > 1
    ? `${value} at ${[2, 1, 0].map(place).join(", ")} ${unit}`
    : `${value} at row ${place(1)}, column ${place(2)}`;
}

for (const input of [black, white]) {
  const slider = input.nextElementSibling;
  Object.assign(slider, { min: low, max: low + 65535 * step, step: "any" }).value = input.value;
  slider.oninput = () => ((input.value = short(Number(slider.value))), draw());
  input.oninput = () => ((slider.value = input.value), draw());
}
draw();
