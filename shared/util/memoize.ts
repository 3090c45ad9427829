/**
 * Remembers a pure function's result for as long as its arguments live. Records are never changed in
 * place, and a row that has not changed is read back as the same object, so most of a list costs nothing.
 */
export function memoize<A extends object, R, B = void>(compute: (a: A, b: B) => R): (a: A, b: B) => R {
  const results = new WeakMap<A, { b: B; result: R }>();
  return (a, b) => {
    let known = results.get(a);
    if (known === undefined || known.b !== b) results.set(a, (known = { b, result: compute(a, b) }));
    return known.result;
  };
}
