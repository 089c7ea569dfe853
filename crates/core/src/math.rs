//! Root finding, for the few places where a rate depends on itself.

/// Where `f` crosses zero, given `f(low) >= 0 >= f(high)`; an end of the range if it does not cross.
/// Stops once `|f| <= tolerance`. At a jump it returns a point on the `low` side.
pub(crate) fn root(low: f64, high: f64, tolerance: f64, mut f: impl FnMut(f64) -> f64) -> f64 {
    let at_low = f(low);
    if at_low <= tolerance {
        return low;
    }
    let at_high = f(high);
    if at_high >= -tolerance { high } else { narrow((low, at_low), (high, at_high), tolerance, f).0 }
}

/// The same for a falling `f` of slope about -1, searching outward from a `guess` within a `range`. It takes one call
/// if the guess is right. The last call of `f` is at the value returned, which at a jump is on the high side.
pub(crate) fn root_near(guess: f64, range: (f64, f64), tolerance: f64, mut f: impl FnMut(f64) -> f64) -> f64 {
    let (mut x, mut slope) = (guess.clamp(range.0, range.1), 1.0);
    let mut y = f(x);
    while y.abs() > tolerance {
        let next = (x + y / slope).clamp(range.0, range.1);
        if next == x {
            break;
        }
        let at_next = f(next);
        if at_next.abs() > tolerance && (at_next > 0.0) != (y > 0.0) {
            let (low, high) = if y > 0.0 { ((x, y), (next, at_next)) } else { ((next, at_next), (x, y)) };
            let (low, high) = narrow(low, high, tolerance, &mut f);
            if high > low {
                f(high);
            }
            return high;
        }
        // Where `f` is flat, the strides grow.
        slope = ((y - at_next) / (next - x)).max(slope / 8.0);
        (x, y) = (next, at_next);
    }
    x
}

/// The least delay at which `load(delay)` is at most 1, where it falls as the delay grows. `before` is the last answer,
/// and `guess` is where to start if that was zero. The last call of `load` is at the value returned.
pub(crate) fn least_that_fits(before: f64, guess: f64, tolerance: f64, mut load: impl FnMut(f64) -> f64) -> f64 {
    let mut excess = |delay: f64| load(delay).max(1e-30).ln();
    if before > 0.0 {
        match excess(before) {
            over if over.abs() <= tolerance => return before,
            over if over < 0.0 && excess(0.0) <= tolerance => return 0.0,
            _ => {}
        }
    } else if excess(0.0) <= tolerance {
        return 0.0;
    }
    root_near((if before > 0.0 { before } else { guess }).ln(), (-40.0, 80.0), tolerance, |log| excess(log.exp())).exp()
}

/// Closes in on a root between two points. Returns it twice, or the two sides of a jump.
fn narrow(
    (mut low, mut at_low): (f64, f64),
    (mut high, mut at_high): (f64, f64),
    tolerance: f64,
    mut f: impl FnMut(f64) -> f64,
) -> (f64, f64) {
    // False position, halving the weight of an end that does not move (the Illinois method).
    let mut moved_low = None;
    for _ in 0..80 {
        let x = low + (high - low) * at_low / (at_low - at_high);
        let y = f(x);
        if y.abs() <= tolerance {
            return (x, x);
        }
        if y > 0.0 {
            (low, at_low) = (x, y);
            at_high /= if moved_low == Some(true) { 2.0 } else { 1.0 };
        } else {
            (high, at_high) = (x, y);
            at_low /= if moved_low == Some(false) { 2.0 } else { 1.0 };
        }
        moved_low = Some(y > 0.0);
        if high - low <= 1e-9 * high.abs() {
            break;
        }
    }
    (low, high)
}

/// The `x` in `low..=high` with `g(x) = x`, within a relative `tolerance`. It takes one call if `guess` is right and
/// two if `g` is constant. The last call of `g` is at the value returned, so what `g` leaves behind belongs to it.
pub(crate) fn fixed_point(guess: f64, low: f64, high: f64, tolerance: f64, mut g: impl FnMut(f64) -> f64) -> f64 {
    let mut last = (f64::NAN, f64::NAN);
    let mut image = |x: f64| {
        if x != last.0 {
            last = (x, g(x).max(low).min(high));
        }
        last.1
    };
    let gap = |x: f64, image: f64| if image == x { 0.0 } else { (image - x) / (image + x) };
    let next = image(guess);
    if gap(guess, next).abs() <= tolerance {
        return guess;
    }
    let beyond = gap(next, image(next));
    if beyond.abs() <= tolerance {
        return next;
    }
    let (from, to) = if beyond > 0.0 {
        (next, if guess > next { guess } else { high })
    } else {
        (if guess < next { guess } else { low }, next)
    };
    let x = root(from, to, tolerance, |x| gap(x, image(x)));
    image(x);
    x
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_roots_and_fixed_points() {
        assert!((root(0.0, 100.0, 1e-9, |x| 2.0 - x * x) - 2f64.sqrt()).abs() < 1e-6);
        assert_eq!(root(0.0, 1.0, 1e-9, |x| 5.0 - x), 1.0);
        assert!((root_near(9.0, (-50.0, 50.0), 1e-9, |x| (-x).exp() - 0.5) - 2f64.ln()).abs() < 1e-6);
        let golden = fixed_point(1.0, 1.0, 50.0, 1e-9, |x| 1.0 + 1.0 / x);
        assert!((golden - (1.0 + 5f64.sqrt()) / 2.0).abs() < 1e-6);
    }
}
