"""The Laplacian loss. With G the Gaussian pyramid of ``input - target``, and m the masks:

    band[i] = G[i] - pyr_up(G[i+1])
    loss = sum(weight[i] * sum(m[i] * penalty(band[i])) / sum(m[i]))

With a mask of valid pixels, G is the pyramid of their means. Forward descends, and keeps the
penalty's derivative d at each band: for L1, a byte with its sign. With w = weight / sum(m), the
gradient of each level of G is then, with the adjoint filters:

    g[i] = w[i] * d[i] + upsample(g[i+1] - w[i] * downsample(d[i]))

Forward ascends as far as level 1, overwriting G. That leaves backward, whose launches cost more on
autograd's thread, with a single one.
"""
