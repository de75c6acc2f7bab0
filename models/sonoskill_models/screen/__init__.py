"""Analysis of a scanner's screen: the image area, text, the scale and freezes."""
