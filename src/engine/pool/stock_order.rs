//! A sort that leaves ties where stock's does.
//!
//! Stock's sort is stable up to 16 items. Above that it scrambles ties in a fixed way, and ties among groups (all
//! are equal in an empty pool) decide who is served first.

const STABLE_UP_TO: usize = 16;

/// Sorts by `less`. An inconsistent order, as NaN gives, yields some permutation and no panic.
pub fn stock_sort<T>(items: &mut [T], less: impl Fn(&T, &T) -> bool) {
    partition(items, 2 * items.len().max(1).ilog2(), &less);
    for next in 1..items.len() {
        let passed = items[..next].iter().rev().take_while(|earlier| less(&items[next], earlier)).count();
        items[next - passed..=next].rotate_right(1);
    }
}

/// Quicksort's partitioning, down to short runs. Where `depth` runs out, which takes a contrived input, stock turns
/// to a heap and its ties may differ from ours.
fn partition<T>(items: &mut [T], depth: u32, less: &impl Fn(&T, &T) -> bool) {
    if items.len() <= STABLE_UP_TO || depth == 0 {
        return;
    }
    items.swap(0, median(items, less));
    let mut low = 1;
    let mut high = items.len() - 1;
    loop {
        while low < items.len() - 1 && less(&items[low], &items[0]) {
            low += 1;
        }
        while high > 0 && less(&items[0], &items[high]) {
            high -= 1;
        }
        if low >= high {
            break;
        }
        items.swap(low, high);
        low += 1;
        high -= 1;
    }
    let (left, right) = items.split_at_mut(low);
    partition(left, depth - 1, less);
    partition(right, depth - 1, less);
}

fn median<T>(items: &[T], less: &impl Fn(&T, &T) -> bool) -> usize {
    let second = 1;
    let middle = items.len() / 2;
    let last = items.len() - 1;
    let before = |a: usize, b: usize| less(&items[a], &items[b]);
    let (lower, upper) = if before(second, middle) { (second, middle) } else { (middle, second) };
    if before(upper, last) {
        upper
    } else if before(lower, last) {
        last
    } else {
        lower
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order_of_ties(count: usize) -> Vec<usize> {
        let mut items: Vec<usize> = (0..count).collect();
        stock_sort(&mut items, |_, _| false);
        items
    }

    #[test]
    fn ties_fall_as_in_stock() {
        assert_eq!(order_of_ties(16), (0..16).collect::<Vec<_>>());
        assert_eq!(order_of_ties(17), [8, 16, 15, 14, 13, 12, 11, 10, 9, 0, 7, 6, 5, 4, 3, 2, 1]);
    }

    #[test]
    fn it_sorts() {
        let mut random = fastrand::Rng::with_seed(2);
        for count in 0..200 {
            let mut items: Vec<u8> = (0..count).map(|_| random.u8(0..9)).collect();
            let mut expected = items.clone();
            expected.sort_unstable();
            stock_sort(&mut items, u8::lt);
            assert_eq!(items, expected);
        }
    }
}
