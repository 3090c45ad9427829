// A template in which every value is text, unless it is itself the result of the template.
import { printable } from "../../util/text.ts";

export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

export type Content = Html | string | number | false | undefined | readonly Content[];

function render(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (typeof content === "object") return content.map(render).join("");
  if (content === undefined || content === false) return "";
  return printable(String(content)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function html(parts: TemplateStringsArray, ...values: Content[]): Html {
  return new Html(parts.map((part, i) => part.replace(/\s*\n\s*/g, "\n") + render(values[i])).join(""));
}

/** Messages put Berth's commands in backticks. Any other backtick may be part of a value, and stays. */
export function withCode(text: string): Content {
  return text.split(/`(berth [^`]+)`/).map((part, i) => (i % 2 === 1 ? html`<code>${part}</code>` : part));
}
