// Shapes that mean the same in every chart. Each adds to the current path.

/** An exploit. */
export function diamond(ctx: CanvasPath, x: number, y: number, radius: number): void {
  ctx.moveTo(x, y - radius);
  ctx.lineTo(x + radius, y);
  ctx.lineTo(x, y + radius);
  ctx.lineTo(x - radius, y);
  ctx.closePath();
}

/** A value that is not finite, or a failure. */
export function cross(ctx: CanvasPath, x: number, y: number, radius: number): void {
  for (const side of [radius, -radius]) {
    ctx.moveTo(x - radius, y - side);
    ctx.lineTo(x + radius, y + side);
  }
}

export function dot(ctx: CanvasPath, x: number, y: number, radius: number): void {
  ctx.moveTo(x + radius, y);
  ctx.arc(x, y, radius, 0, 2 * Math.PI);
}

interface Pen {
  stroke?: string;
  fill?: string;
  width?: number;
  alpha?: number;
  dash?: number[];
}

/** Fills and strokes the path that `trace` makes. */
export function draw(ctx: CanvasRenderingContext2D, pen: Pen, trace: () => void): void {
  ctx.beginPath();
  trace();
  ctx.globalAlpha = pen.alpha ?? 1;
  if (pen.fill) {
    ctx.fillStyle = pen.fill;
    ctx.fill();
  }
  if (pen.stroke) {
    ctx.strokeStyle = pen.stroke;
    ctx.lineWidth = pen.width ?? 1;
    ctx.setLineDash(pen.dash ?? []);
    ctx.stroke();
  }
}
