"""Exposure control: the caps, the lottery, the ceiling and the counts behind them."""
