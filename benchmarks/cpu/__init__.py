"""The CPU back ends beside cv2 and plain torch, on one thread unless a row says otherwise."""
