package render

import (
	"math"

	"sketchlab/engine"
)

// A lossFunc returns a sum over the elements of its inputs, and sets grad to that
// sum's gradient with respect to the first input.
type lossFunc func(grad engine.Matrix, in []engine.Matrix) float64

// computeSquaredError is L_emb.
func computeSquaredError(grad engine.Matrix, in []engine.Matrix) (sum float64) {
	for i, v := range in[0].Data {
		e := v - in[1].Data[i]
		sum += float64(e * e)
		grad.Data[i] = 2 * e
	}
	return sum
}

// computeFocalError is L_rec: a squared error with weight 2 where |error| ≥ 0.1.
func computeFocalError(grad engine.Matrix, in []engine.Matrix) (sum float64) {
	for i, v := range in[0].Data {
		e := v - in[1].Data[i]
		weighted := e
		if max(e, -e) >= 0.1 {
			weighted *= 2
		}
		sum += float64(weighted * e)
		grad.Data[i] = 2 * weighted
	}
	return sum
}

// A gaussian is one element of a posterior.
type gaussian struct {
	mean, deviation float64
	// slope is the derivative of the standard deviation with respect to the log-variance.
	slope float64
}

// readGaussian reads element i of moments, whose rows hold means and then
// log-variances. Like diffusers, it clamps those.
func readGaussian(moments engine.Matrix, i int) gaussian {
	mean, logVariance := locateMoments(moments, i)
	clamped := min(max(*logVariance, -30), 20)
	n := gaussian{mean: float64(*mean), deviation: math.Exp(float64(clamped) / 2)}
	if clamped == *logVariance {
		n.slope = n.deviation / 2
	}
	return n
}

func locateMoments(moments engine.Matrix, i int) (mean, logVariance *float32) {
	channels := moments.Cols / 2
	row := moments.Row(i / channels)
	return &row[i%channels], &row[channels+i%channels]
}

// setGradient sets element i of grad from the gradients for n's mean and deviation.
func (n gaussian) setGradient(grad engine.Matrix, i int, dmean, ddeviation float64) {
	mean, logVariance := locateMoments(grad, i)
	*mean, *logVariance = float32(dmean), float32(ddeviation*n.slope)
}

// computeKLDivergence is the KL divergence of a posterior from the standard normal.
func computeKLDivergence(grad engine.Matrix, in []engine.Matrix) (sum float64) {
	for i := range len(grad.Data) / 2 {
		n := readGaussian(in[0], i)
		sum += (n.mean*n.mean+n.deviation*n.deviation-1)/2 - math.Log(n.deviation)
		n.setGradient(grad, i, n.mean, n.deviation-1/n.deviation)
	}
	return sum
}

// A latentSampler is an [nn.Function] that samples latents from moments. Without noise
// it returns their means.
type latentSampler struct {
	noise            [][2]float32 // see [Noise]
	moments, z, grad engine.Matrix
}

func (s *latentSampler) Forward(in []engine.Matrix) (engine.Matrix, error) {
	s.moments = in[0]
	s.z.Resize(s.moments.Rows, s.moments.Cols/2)
	for i := range s.z.Data {
		n := readGaussian(s.moments, i)
		if s.noise != nil {
			n.mean += n.deviation * float64(s.noise[i][0])
		}
		s.z.Data[i] = float32(n.mean)
	}
	return s.z, nil
}

func (s *latentSampler) Backward(dz engine.Matrix) ([]engine.Matrix, error) {
	s.grad.Resize(s.moments.Rows, s.moments.Cols)
	for i, d := range dz.Data {
		readGaussian(s.moments, i).setGradient(s.grad, i, float64(d), float64(d*s.noise[i][0]))
	}
	return []engine.Matrix{s.grad}, nil
}

// computeLatentError is L_latent, from predicted and target moments: the negative
// log-likelihood of a sample of the target, plus the standard deviations' squared error.
// The former counts only if its total over the micro-batch is positive.
func (s *latentSampler) computeLatentError(grad engine.Matrix, in []engine.Matrix) float64 {
	const minVariance = 1e-5
	evaluate := func(weight float64) (nll, deviationLoss float64) {
		for i := range len(grad.Data) / 2 {
			n, target := readGaussian(in[0], i), readGaussian(in[1], i)
			meanError := n.mean - target.mean - target.deviation*float64(s.noise[i][1])
			deviationError := n.deviation - target.deviation
			variance := max(n.deviation*n.deviation, minVariance)
			ddeviation := 2 * deviationError
			if variance > minVariance {
				ddeviation += weight * (1 - meanError*meanError/variance) / n.deviation
			}
			n.setGradient(grad, i, weight*meanError/variance, ddeviation)
			nll += weight * (math.Log(variance) + meanError*meanError/variance) / 2
			deviationLoss += deviationError * deviationError
		}
		return nll, deviationLoss
	}
	nll, deviationLoss := evaluate(1)
	if nll < 0 {
		nll, deviationLoss = evaluate(0)
	}
	return nll + deviationLoss
}
