// The spans of one record's steps, as the reader corrects them. Times are in seconds.
"use strict";

const SHORTEST_SPAN = 0.2;

class Spans {
  constructor(record) {
    this.record = record;
    this.given = record.steps.map(({ start, end }) => (start === undefined ? null : { start, end }));
    // A new alignment has another key, so old corrections never hide it.
    this.key = JSON.stringify(["hvo align", location.pathname, record.id, this.given]);
    /** Each is `{ start, end }`, or null for a step that is not shown. */
    this.all = this.recall() ?? structuredClone(this.given);
  }

  // A browser may refuse storage. The corrections then last as long as the page is open.
  recall() {
    try {
      return JSON.parse(localStorage.getItem(this.key));
    } catch {
      return null;
    }
  }

  remember() {
    try {
      localStorage.setItem(this.key, JSON.stringify(this.all));
    } catch {}
  }

  isCorrected(at) {
    return JSON.stringify(this.all[at]) !== JSON.stringify(this.given[at]);
  }

  /** An edge that passes the other one pushes it along. */
  move(at, edge, seconds) {
    const span = this.all[at];
    const within = (low, high) => Math.min(Math.max(seconds, low), high);
    if (edge === "start") {
      span.start = within(0, this.record.duration - SHORTEST_SPAN);
      span.end = Math.max(span.end, span.start + SHORTEST_SPAN);
    } else {
      span.end = within(SHORTEST_SPAN, this.record.duration);
      span.start = Math.min(span.start, span.end - SHORTEST_SPAN);
    }
  }

  /** Shortens the spans that this one now overlaps at an end. */
  trimNeighbours(at) {
    const { start, end } = this.all[at];
    for (const other of this.all.filter((span, number) => span && number !== at)) {
      if (other.start < start && start < other.end) other.end = start;
      else if (other.start < end && end < other.end) other.start = end;
    }
  }

  /** A step that the model did not find starts with the time between its neighbours. */
  setShown(at, isShown) {
    const start = this.all.slice(0, at).findLast(Boolean)?.end ?? 0;
    const end = this.all.slice(at + 1).find(Boolean)?.start ?? this.record.duration;
    const span = this.given[at] ?? { start, end };
    this.all[at] = isShown ? { ...span } : null;
    if (isShown) this.move(at, "start", span.start);
  }

  undo(at) {
    this.all[at] = structuredClone(this.given[at]);
  }

  nearestTo(seconds) {
    const distance = (span) => (span ? Math.max(span.start - seconds, seconds - span.end, 0) : Infinity);
    const distances = this.all.map(distance);
    return distances.indexOf(Math.min(...distances));
  }

  /** The record as `hvo import` reads it. `video` is the URL or path that it names. */
  corrected(video) {
    const rounded = (seconds) => Math.round(seconds * 1000) / 1000;
    const steps = this.record.steps.map(({ start, end, confidence, video: _, ...step }, at) => {
      const span = this.all[at];
      return span ? { ...step, video, start: rounded(span.start), end: rounded(span.end) } : step;
    });
    return { ...this.record, video, steps, timed_by: "person" };
  }
}
