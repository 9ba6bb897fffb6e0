//! Reals written as C's `printf` writes them.

fn mantissa_and_exponent(real: f64, decimals: usize) -> (String, i32) {
    let text = format!("{real:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

/// `%.{decimals}E`
pub(crate) fn scientific(real: f64, decimals: usize) -> String {
    let (mantissa, exponent) = mantissa_and_exponent(real, decimals);
    format!("{mantissa}E{exponent:+03}")
}

/// `%.{digits}G`, for at least one digit.
pub(crate) fn general(real: f64, digits: usize) -> String {
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let (mantissa, exponent) = mantissa_and_exponent(real, digits - 1);
    match usize::try_from(digits as i32 - 1 - exponent) {
        Ok(decimals) if exponent >= -4 => trimmed(&format!("{real:.decimals$}")).to_owned(),
        _ => format!("{}E{exponent:+03}", trimmed(&mantissa)),
    }
}
