// Draws on a canvas in CSS pixels, in the page's font and colours.

export const LINE_HEIGHT = 16;

export class Pen {
  #style;

  // Clears `canvas`, and gives it the size and style that `model` has on the page.
  constructor(canvas, model = canvas) {
    [this.width, this.height] = [model.clientWidth, model.clientHeight];
    const [width, height] = [this.width, this.height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.#style = getComputedStyle(model);
    this.context = canvas.getContext("2d");
    this.context.reset();
    this.context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.context, { font: `11px ${this.#style.fontFamily}`, textBaseline: "middle", lineJoin: "bevel" });
  }

  ink(variable, opacity = 1) {
    this.context.fillStyle = this.context.strokeStyle = this.#style.getPropertyValue(variable);
    this.context.globalAlpha = opacity;
    return this;
  }

  line(x1, y1, x2, y2, dash = []) {
    const { context } = this;
    context.beginPath();
    context.setLineDash(dash);
    context.moveTo(x1, y1);
    context.lineTo(x2, y2);
    context.stroke();
    context.setLineDash([]);
  }

  box(x, y, width, height) {
    this.context.fillRect(x, y, width, height);
  }

  measure(text) {
    return this.context.measureText(text).width;
  }

  text(text, x, y) {
    this.context.fillText(text, x, y);
  }

  // Text on a ground of its own, moved as far as it takes to stay on the canvas.
  tag(text, x, y, ground, color = "--panel") {
    const width = this.measure(text) + 8;
    const left = Math.max(0, Math.min(x, this.width - width));
    this.ink(ground).box(left, y - LINE_HEIGHT / 2, width, LINE_HEIGHT);
    this.ink(color).text(text, left + 4, y);
  }

  within({ top, bottom, width }, draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(0, top, width, bottom - top);
    this.context.clip();
    draw();
    this.context.restore();
  }
}

// The middle of a pixel, where a thin line is sharp.
export const crisp = (at) => Math.floor(at) + 0.5;
