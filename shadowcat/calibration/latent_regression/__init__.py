"""Each examinee's prior, fitted from what is known of them."""
