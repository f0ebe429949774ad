var k=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var re=600,_e=15e3,De=3e3,Ke=4,L="no longer live: the kernel has stopped or restarted",$=class{dead;#o;#r;#t=Math.random().toString(36).slice(2);#e=new Map;#s=0;constructor(e,t){this.#o=e;let n=e.widget_manager?.kernel??void 0;this.#r=n;let r=new AbortController;this.dead=r.signal;let a=()=>{r.abort();for(let o of this.#e.values())o({error:{kind:"dead",message:L}})},i=()=>{(n?.isDisposed||/restarting|dead/.test(n?.status??""))&&a()};e.on("msg:custom",o=>this.#e.get(o.id??o.welcome??"")?.(o)),e.on("comm_live_update",a);for(let o of[n?.statusChanged,n?.disposed])o?.connect(i),t.addEventListener("abort",()=>o?.disconnect(i))}get#n(){return this.#r?.status==="busy"}greet(){return new Promise(e=>{let t=0,n=()=>{t>0&&this.#n||(++t===Ke&&clearInterval(r),this.#o.send({hello:this.#t}))},r=setInterval(n,De);this.#e.set(this.#t,()=>{clearInterval(r),this.#e.delete(this.#t),e()}),n()})}link(e,t=Promise.resolve()){return{request:(n,r={},a)=>this.#l({view:e,method:n,params:r},t,a)}}#l(e,t,n){if(this.dead.aborted)return Promise.reject(new k("dead",L));let r=`${this.#t}-${++this.#s}`;return new Promise((a,i)=>{let o=0,c=setInterval(()=>{n?.(this.#n?"waiting: the kernel is busy":"waiting for the kernel"),o=this.#n?0:o+re,!(o<_e)&&l({error:{kind:"silent",message:"the kernel is not answering"}})},re),l=({result:d,error:u})=>{clearInterval(c),this.#e.delete(r),u?i(new k(u.kind,u.message)):a(d)};this.#e.set(r,l),t.then(()=>this.#e.has(r)&&this.#o.send({id:r,...e}))})}};function ie(s){let e=(n,r)=>`${n} ${JSON.stringify(r)}`,t=new Map(s.map(([n,r,a])=>[e(n,r),a]));return{async request(n,r={}){let a=t.get(e(n,r));if(a===void 0)throw new k("absent","that was not saved in this file");return a}}}function ae(s,e,t,n){let r=s.greet(),a=new WeakSet,i=new WeakMap,o=new Set,c=new IntersectionObserver(h=>{for(let{target:g,isIntersecting:y}of h){let b=/\bnbt-view-(\d+)/.exec(g.className)?.[1];if(!(!y||!b||i.has(g))){c.unobserve(g),i.set(g,t(g,s.link(b,r)));for(let v of o)v.deref()||o.delete(v);o.add(new WeakRef(g))}}},{rootMargin:"200px"}),l=document.getElementsByClassName(e),d=()=>{for(let h of l)a.has(h)||c.observe(h),a.add(h)},u=0,p=new MutationObserver(()=>{u||=window.setTimeout(()=>{u=0,d()},30)});p.observe(document.body,{childList:!0,subtree:!0}),d();let f=h=>{clearTimeout(u),p.disconnect(),c.disconnect();for(let g of o){let y=g.deref();y&&i.get(y)?.stop(h)}o.clear()};s.dead.addEventListener("abort",()=>f(L)),n.addEventListener("abort",()=>f())}function le(s,e,t,n){e.innerHTML=t;let r=e.firstElementChild;if(r.style.color="var(--jp-content-font-color1, inherit)",!r.classList.contains("nbt-can-live"))return;let a=n(r,s.link("")),i=new AbortController;return s.dead.addEventListener("abort",()=>a.stop(L),{signal:i.signal}),()=>{i.abort(),a.stop()}}var ce=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice > .row {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

/* The pane grows as it zooms, and its scale with it. */
.scale > * {
  min-height: 100%;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.4s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

button,
.stepper {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.5;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

:is(div, span, code, slot, progress)[hidden] {
  display: none;
}

.tools {
  display: inline-flex;
  gap: 4px;
}

button[aria-pressed="true"] {
  border-color: #5b8fc9;
  background: rgba(91, 143, 201, 0.22);
}

.ends {
  display: flex;
  flex-direction: column;
  justify-content: space-between;
  white-space: nowrap;
}

.site {
  display: grid;
  grid-template-columns: minmax(0, 7fr) 44px 62px minmax(0, 1.3fr);
  align-items: center;
  gap: 0 12px;
}

.site > * {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.site code {
  margin-right: 12px;
  font-size: 12px;
}

summary.site {
  cursor: pointer;
}

summary.site:hover {
  background: rgba(128, 128, 128, 0.1);
}

.titles {
  border-bottom: 1px solid rgba(128, 128, 128, 0.18);
  font-size: 12px;
}

.number {
  text-align: right;
}

.meter {
  height: 7px;
  border-radius: 2px;
}

.stack {
  margin: 2px 0 6px 14px;
  font-size: 11px;
  line-height: 16px;
}

.map {
  display: grid;
  gap: 3px;
  margin-top: 3px;
}
`;var A="#7f7f7f";function m(s,e={},...t){let n=document.createElement(s);for(let[r,a]of Object.entries(e))n.setAttribute(r,a);return n.append(...t),n}function x(s,e,t){let n=m("button",{type:"button","aria-label":e,title:e},s);return n.addEventListener("click",t),n}function R(s){let e=s.shiftKey&&s.key==="Enter";return s.ctrlKey||s.metaKey||s.altKey||e}function S(s,e,t){Object.assign(s,{role:"button",tabIndex:0,title:e}),s.style.cursor="pointer",s.addEventListener("click",t),s.addEventListener("keydown",n=>{R(n)||n.key!=="Enter"&&n.key!==" "||(n.preventDefault(),n.stopPropagation(),t())})}function C(s,e,t){s.width=Math.round(e*devicePixelRatio),s.height=Math.round(t*devicePixelRatio),Object.assign(s.style,{width:`${e}px`,height:`${t}px`});let n=s.getContext("2d");return n?.scale(devicePixelRatio,devicePixelRatio),n}var O;function M(s,...e){O||(O=new CSSStyleSheet,O.replaceSync(ce));let t=s.attachShadow({mode:"open"});return t.adoptedStyleSheets=[O],t.append(...e),t.addEventListener("keydown",n=>{let r=n;!R(r)&&r.key!=="Escape"&&r.stopPropagation()}),s}function Fe(s="",e=""){return typeof s=="number"&&typeof e=="number"?s-e:String(s).localeCompare(String(e),void 0,{numeric:!0})}function de(s,e,t,n){let r=[...s.querySelectorAll(".nbt-sort")],a=[...s.querySelectorAll(".nbt-row")].map((l,d)=>({row:l,keys:e[d]})),i=m("span",{"aria-hidden":"true"}),o=()=>t.get(n),c=()=>{let l=o();if(!l)return;let{column:d,descending:u}=l;a.sort((p,f)=>Fe(p.keys?.[d],f.keys?.[d])*(u?-1:1)),s.append(...a.map(({row:p})=>p)),i.textContent=u?" \u25BE":" \u25B4",r[d]?.append(i)};r.forEach((l,d)=>{S(l,`sort by ${l.textContent}`,()=>{let u=o(),p=typeof e[0]?.[d]=="number",f=u?.column===d?!u.descending:p;t.set(n,{column:d,descending:f}),c()})}),c()}function N(s,e){return Number(new RegExp(`nbt-${e}-(\\d+)`).exec(s.className)?.[1])}function W(s,e,t,n={}){let r=new WeakSet,a=async c=>{let l=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(c.className)?.slice(1).map(Number);if(r.has(c))return;r.add(c);let d=await s.ask("nodes",{nodes:l,...n});if(r.delete(c),!d)return;let u=m("template");u.innerHTML=d.html,i(u.content),c.replaceWith(u.content)},i=c=>{for(let l of c.querySelectorAll(".nbt-gap"))S(l,"show more",()=>a(l));for(let l of c.querySelectorAll("[class^=nbt-leaf-]"))S(l,"open it",()=>t(N(l,"leaf")))};i(e);let o=({target:c})=>{let l=c,d=l.querySelector(":scope > div > .nbt-gap:only-child");l.open&&d&&a(d)};e.addEventListener("toggle",o,!0)}var me=["B","KiB","MiB","GiB","TiB","PiB"];function T(s){let[e,t]=[s,0];for(;Math.abs(e)>=1023.5&&t<me.length-1;)e/=1024,t++;let n=10**(e>=100?0:e>=10?1:2),r=e*n;return`${(r%1===.5?2*Math.round(r/2):Math.round(r))/n} ${me[t]}`}var z=12,Ue=12,[ue,he,pe]=["#2f6fb7","#a9c7e8","#e8b04b"];function Ge(s,e){let t=s.reduce((i,o)=>i+o.size,0),n=Math.max(s[0]?.size??1,t/Ue,1)/e,[r,a]=[0,0];return s.map(i=>{let o=Math.max(3,Math.floor(i.size/n));return r+o>e&&([r,a]=[0,a+z]),r+=o+2,{segment:i,x:r-o-2,y:a,width:o}})}function Ye(s,e,t){let n=C(s,t,(e.at(-1)?.y??0)+z);if(n)for(let{segment:r,x:a,y:i,width:o}of e){n.fillStyle=r.blocks.length?pe:he,n.fillRect(a,i,o,z-2),n.beginPath();let c=o/r.size;for(let[l,d]of r.blocks)n.rect(a+l*c,i,Math.min(o-l*c,d*c),z-2);n.fillStyle=ue,n.fill()}}function Xe({segment:s,x:e,width:t},n,r){let a=(n-e)/t*s.size,[i=0,o=0,c=0]=s.blocks.findLast(([u])=>u<=a)??[],l=s.blocks.find(([u])=>u>a)?.[0]??s.size;return`${a<i+o?`${T(o)} from ${r[c]}`:`${T(l-i-o)} free`}, in a segment of ${T(s.size)} (${s.kind})`}function fe({maps:s,places:e},t){let n=m("canvas",{role:"img","aria-label":"map of segments and blocks"}),r=m("div",{class:"muted"}),a=m("div",{role:"tooltip"},"\xA0"),i=[],o=s.map(d=>{let u=()=>{i=Ge(d.segments,t),Ye(n,i,t),r.textContent=d.words;for(let f of o)f.ariaPressed=String(f===p)},p=x(d.name,`segments at ${d.name}`,u);return p});o[0]?.click(),n.addEventListener("pointermove",({offsetX:d,offsetY:u})=>{let p=i.find(f=>u>=f.y&&u<f.y+z&&d>=f.x&&d<f.x+f.width);a.textContent=p?Xe(p,d,e):"\xA0"});let c=Object.entries({allocated:ue,cached:he,fragmented:pe}).map(([d,u])=>m("span",{},m("span",{style:`color:${u}`},"\u25A0 "),d)),l=m("div",{class:"row"},m("span",{class:"tools"},...o),...c);return m("div",{class:"small map"},l,r,n,a)}var X=(s,e,t)=>Math.max(e,Math.min(t,s)),E=class{size;homePool;#o;#r;#t;scale;start=0;constructor(e,t,n,r,a){this.size=e,this.homePool=t,this.#o=n/(Math.ceil(e/t)*t),this.#r=a,this.#t=r,this.scale=this.homeScale}get homeScale(){return Math.min(this.#o,this.#t/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#t))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return X(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#t=e,this.zoom(t,0)}zoom(e,t){let n=this.start+t/this.scale;this.scale=X(e,this.homeScale,this.#r),this.moveTo(n-t/this.scale)}moveTo(e){this.start=X(e,0,Math.max(0,this.size-this.#t/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),n=this.pixels/this.scale,r=Math.floor(Math.max(0,this.start-n*e)/t),a=Math.ceil((this.start+n*(1+e))/t-1e-9);return{start:r*t,stop:Math.min(this.size,a*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},H=({start:s,stop:e,pool:t})=>Math.ceil((e-s)/t);var q=48;function _(s,e){let t,n=!1,r=0,a=o=>{let{left:c,top:l}=s.getBoundingClientRect();return[o.clientX-c,o.clientY-l]};s.addEventListener("pointerdown",o=>{o.button===0&&(s.setPointerCapture(o.pointerId),t=a(o),r=o.clientX,n=!0)}),s.addEventListener("click",o=>{Math.abs(o.clientX-r)<4&&e.pick?.(...a(o))}),s.addEventListener("pointermove",o=>{let[c,l]=a(o);t&&(e.panBy(t[0]-c,t[1]-l),t=[c,l]),e.pointAt(t?void 0:[c,l])}),s.addEventListener("lostpointercapture",()=>{t=void 0}),s.addEventListener("pointerleave",()=>{n=!1,e.pointAt()}),s.addEventListener("dblclick",o=>{o.stopPropagation(),e.zoomBy(o.shiftKey?1/4:4,...a(o))}),s.addEventListener("wheel",o=>{if(!(n||o.ctrlKey||o.metaKey))return;o.preventDefault();let c=o.deltaY*(o.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,c))/60),...a(o))},{passive:!1});let i={ArrowLeft:()=>e.panBy(-q,0),ArrowRight:()=>e.panBy(q,0),ArrowUp:()=>e.panBy(0,-q),ArrowDown:()=>e.panBy(0,q),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};s.addEventListener("keydown",o=>{let c=R(o)?void 0:i[o.key];c&&(o.preventDefault(),o.stopPropagation(),c())})}var J=130,V=14,Je=1.06,Ve="#f0047f",Qe="Live bytes over time. Click to pick a moment; double-click to zoom, and drag to pan.",D=class{element;#o=m("canvas",{tabindex:"0",role:"img","aria-label":Qe});#r=m("div",{class:"readout",role:"tooltip",hidden:""});#t;#e;#s;#n;#l;#c=0;#d=0;constructor(e,t,n){let r=e.info.events+1;this.#t=e,this.#l=n,this.#e=new E(r,1,t,t,Math.max(12,t/r));let a=e.live[e.info.peak]??0;this.#s=e.info.reserved.reduce((c,[,l])=>Math.max(c,l),a),this.#n=e.info.spans.length?V:0;let i=[T(this.#s),"0"].map(c=>m("div",{},c)),o=m("div",{class:"ends muted small"},...i);o.style.marginTop=`${this.#n}px`,this.element=m("div",{class:"pane"},this.#o,o,this.#r),_(this.#o,this)}setWidth(e){this.#e.setRoom(e),this.#a()}show(e){this.#c=e;let t=this.#e.toPixel(e);(t<-1||t>this.#e.pixels)&&this.#e.centre(e),this.#a()}zoomBy(e,t=this.#e.toPixel(this.#c+.5)){this.#e.zoom(this.#e.scale*e,Math.max(0,Math.min(this.#e.pixels,t))),this.#a()}panBy(e){this.#e.moveTo(this.#e.start+e/this.#e.scale),this.#a()}reset(){this.zoomBy(0)}pick(e){this.#l(this.#m(Math.floor(e)))}pointAt(e){if(this.#r.hidden=!e,!e)return;let[t,n]=[this.#t,this.#m(Math.floor(e[0]))],r=t.reservedAt(n),a=`${T(t.live[n]??0)} live`,i=t.info.spans.filter(([,l,d])=>l<=n&&n<=d);this.#r.replaceChildren(m("code",{},r===void 0?a:`${a}, ${T(r)} reserved`),...[Q(t,n),...i.slice(-2).map(([l])=>l)].map(l=>m("div",{},l)));let c=e[0]>this.#e.pixels/2?e[0]-10-this.#r.offsetWidth:e[0]+10;this.#r.style.left=`${Math.max(0,c)}px`,this.#r.style.top=`${Math.max(e[1],this.#r.offsetHeight)}px`}#m(e){let t=e+1>=this.#e.pixels?1:0;return this.#t.highest(this.#e.indexAt(e),this.#e.indexAt(e+1)+t)}#a(){this.#d||=requestAnimationFrame(()=>{this.#d=0;let e=C(this.#o,this.#e.pixels,this.#n+J);this.#o.classList.toggle("zoomed",!this.#e.atHome),this.#o.ariaBusy="false",e&&(this.#h(e),this.#p(e))})}#i(e){return this.#n+J*(1-e/(Math.max(this.#s,1)*Je))}#h(e){let t=Array.from({length:this.#e.pixels},(i,o)=>this.#m(o)),n=this.#t.columns(t),r=(i,o)=>{e.beginPath(),e.moveTo(0,this.#i(0)),o.forEach((c,l)=>{e.lineTo(l,this.#i(c)),e.lineTo(l+1,this.#i(c))}),e.lineTo(o.length,this.#i(0)),e.fillStyle=i,e.fill()},a=t.map(i=>this.#t.reservedAt(i)??0);r("rgba(128, 128, 128, 0.16)",a);for(let[i,o]of[...this.#t.info.colours.entries()].reverse()){let c=n.map(({layers:l})=>l.slice(0,i+1).reduce((d,u)=>d+u));r(o,c)}}#p(e){let[t,{info:n,live:r}]=[this.#e,this.#t];Object.assign(e,{font:"10px system-ui, sans-serif",textBaseline:"middle"});let a=-1/0;for(let[c,l,d]of n.spans){let[u,p]=[Math.max(0,t.toPixel(l)),t.toPixel(d+1)];if(p<0||u>t.pixels)continue;e.fillStyle="rgba(128, 128, 128, 0.22)",e.fillRect(u,0,Math.max(1,p-u-1),V-2);let f=[c,c.split("#")[0]??""].find(h=>e.measureText(h).width+6<p-u);!f||u<a||(e.fillStyle=A,e.fillText(f,u+3,V/2-1),a=u+e.measureText(f).width+6)}let i=c=>t.toPixel(c+.5),o=(c,l,d)=>{let u=i(c);u<0||u>t.pixels||(e.fillStyle=d,e.fillRect(Math.min(Math.floor(u),t.pixels-l),this.#n,l,J))};o(this.#c,1,A);for(let c of n.ooms)o(c,2,Ve);e.beginPath(),e.arc(i(n.peak),this.#i(r[n.peak]??0),3,0,2*Math.PI),Object.assign(e,{strokeStyle:A,lineWidth:1.5}),e.stroke()}};function Q({info:s,milliseconds:e},t){if(s.ooms.includes(t))return"the OOM";if(t===s.peak&&s.events>1)return"the peak";if(t===s.events)return"the end";let n=e?`, ${e[t]?.toFixed(1)} ms`:"";return`event ${t.toLocaleString("en")}${n}`}var Ze=8,be=5;function Z(s,e,t=Ze){let n=s.totals(e),r=`live at ${Q(s,e)}: ${T(s.live[e]??0)}`,a=m("div",{class:"site titles"},m("span",{class:"muted"},r),...["count","bytes"].map(d=>m("span",{class:"muted number"},d))),i=n[0]?.bytes||1,o=n.slice(0,t).map(d=>et(s,e,d,i)),c=m("div",{},a,...o),l=n.slice(t);if(l.length){let d=T(l.reduce((p,f)=>p+f.bytes,0)),u=()=>c.replaceWith(Z(s,e,t*4));c.append(x(`${l.length} more, ${d}`,"show more call sites",u))}return c}function et(s,e,t,n){let[r="",a=""]=s.info.sites[t.key]??[],i=m("div",{class:"meter"});i.style.width=`${Math.max(1,100*t.bytes/n)}%`,i.style.background=s.info.colours[s.colourOf(t.key)]??"";let o=m("summary",{class:"site"},m("span",{},m("code",{},r),m("span",{class:"muted"},a)),m("span",{class:"muted number"},t.count.toLocaleString("en")),m("span",{class:"number"},T(t.bytes)),i),c=m("details",{},o),l=()=>{let d=s.totals(e,t.key),u=d.length-be;c.append(...d.slice(0,be).map(p=>tt(s,p))),u>0&&c.append(m("div",{class:"stack muted"},`\u2026 ${u} smaller stacks`))};return c.addEventListener("toggle",l,{once:!0}),c}function tt({info:s},{key:e,bytes:t,count:n}){let r=(s.stacks[e]??[]).map(i=>{let[o="",c="",l="",d]=s.frames[i]??[],u=[m("code",{},o)," ",m("span",{class:"muted"},c)];return m("div",{class:d?"":"muted",title:l},...u)}),a=r.length?"":", with no frames recorded";return m("div",{class:"stack"},m("b",{},`${T(t)} in ${n}${a}`),...r)}async function ee(s){let e=atob(s),t=new Uint8Array(e.length);for(let r=0;r<t.length;r++)t[r]=e.charCodeAt(r);let n=new Blob([t]).stream().pipeThrough(new DecompressionStream("deflate"));return new Response(n).arrayBuffer()}var K=class s{info;milliseconds;live;#o;#r;#t;#e;#s;static async unpack(e){let t=async a=>new Uint32Array(await ee(a)),n={birth:await t(e.birth),death:await t(e.death),size:new Float64Array(await ee(e.size)),stack:await t(e.stack),site:await t(e.site)},r=e.milliseconds?new Float32Array(await ee(e.milliseconds)):void 0;return new s(e,n,r)}constructor(e,t,n){this.info=e,this.#o=t,this.milliseconds=n;let r=e.sites.map((o,c)=>this.colourOf(c));this.#r=Uint8Array.from(t.site,o=>r[o]??0),this.#t=new Float64Array(e.colours.length),this.#e=new Int32Array(e.events+2).fill(-1),this.#s=new Int32Array(e.events+2).fill(-1);let a=new Float64Array(e.events+2);t.size.forEach((o,c)=>{let[l,d]=[t.birth[c]??0,t.death[c]??0];l?this.#e[l]=c:this.#n(this.#t,c,1),this.#s[d]=c,a[l]=(a[l]??0)+o,a[d]=(a[d]??0)-o});let i=0;this.live=a.subarray(0,-1).map(o=>(i+=o,i))}colourOf(e){let t=this.info.coloured.indexOf(e);return t<0?this.info.colours.length-1:t}#n(e,t,n){if(t<0)return;let r=this.#r[t]??0;e[r]=(e[r]??0)+n*(this.#o.size[t]??0)}highest(e,t){let n=e;for(let r=e+1;r<t;r++)(this.live[r]??0)>(this.live[n]??0)&&(n=r);return n}columns(e){let t=this.#t.slice(),n=0;return e.map(r=>{for(;n<r;)n++,this.#n(t,this.#e[n]??-1,1),this.#n(t,this.#s[n]??-1,-1);return{moment:r,layers:t.slice()}})}reservedAt(e){let{reserved:t}=this.info,[n,r]=[0,t.length];for(;r-n>1;){let a=n+r>>1;(t[a]?.[0]??0)<=e?n=a:r=a}return t[n]?.[1]}totals(e,t){let n=this.#o,r=t===void 0?n.site:n.stack,a=new Map;return r.forEach((i,o)=>{if(!((n.birth[o]??0)<=e&&e<(n.death[o]??0))||t!==void 0&&n.site[o]!==t)return;let l=a.get(i)??{key:i,bytes:0,count:0};l.bytes+=n.size[o]??0,l.count++,a.set(i,l)}),[...a.values()].sort((i,o)=>o.bytes-i.bytes||i.key-o.key)}};var nt=64;async function ge(s,e){let{card:t,signal:n}=s,r=t.querySelector(".nbt-trace");st(s,e);let a=await s.ask("trace",{device:[e]}),i=a&&await K.unpack(a);if(!i||n.aborted)return;let o=m("div"),c=()=>Math.max(120,(r.clientWidth||720)-nt),l=v=>{o.replaceChildren(Z(i,v)),d.show(v)},d=new D(i,c(),l),u=new ResizeObserver(()=>d.setWidth(c()));u.observe(r),n.addEventListener("abort",()=>u.disconnect());let{events:p,peak:f,focus:h,remarks:g}=i.info,y=m("span",{class:"zoom"},x("peak","go to the peak",()=>l(f)),x("end","go to the end",()=>l(p)),x("\u2212","zoom out",()=>d.zoomBy(1/3)),x("+","zoom in",()=>d.zoomBy(3)),x("fit","show the whole trace",()=>d.reset()));r.querySelector(".nbt-caption")?.setAttribute("slot","caption");let b=m("div",{class:"row"},m("slot",{name:"caption"}));p>1&&b.append(y),M(r,...p>1?[d.element]:[],b,o),l(h),t.querySelectorAll(".nbt-remark").forEach((v,w)=>{S(v,"go to that moment",()=>l(g[w]??h))})}function st(s,e){let t=s.card.querySelector(".nbt-segments"),n=t?.lastElementChild,r=async()=>{if(!t?.open||n.shadowRoot)return;let a=await s.ask("segments",{device:[e]});a&&!n.shadowRoot&&M(n,fe(a,n.clientWidth||720))};t?.addEventListener("toggle",r),r()}var ot=2e3;function ye(s){let{card:e,choices:t,signal:n}=s,r=x("refresh","refresh",async()=>{t.set("pressed",!0),await s.reopen("refresh")});t.delete("pressed")&&queueMicrotask(()=>r.focus({preventScroll:!0}));let a=x("auto","refresh every two seconds",()=>{t.set("auto",!t.get("auto")),a.ariaPressed=String(t.get("auto"))});a.ariaPressed=String(!!t.get("auto"));let[i,o]=[!1,!1],c=new IntersectionObserver(d=>{i=d.at(-1)?.isIntersecting??!1});c.observe(e);let l=setInterval(async()=>{let d=o||document.hidden||e.querySelector(".nbt-opened");!t.get("auto")||!i||d||(o=!0,await s.reopen("refresh"),o=!1)},ot);return n.addEventListener("abort",()=>{clearInterval(l),c.disconnect()}),[r,a]}function xe({card:s,choices:e}){let t=new Map;for(let n of s.querySelectorAll("details")){let r=n.firstElementChild,a=(r?.querySelector("span")??r)?.textContent??"";t.set(a,(t.get(a)??0)+1);let i=`fold ${a} ${t.get(a)}`;e.get(i)&&(n.open=!0),n.addEventListener("toggle",()=>e.set(i,n.open))}}function ve(s,e){let{card:t}=s,n=i=>[...t.querySelectorAll(i)],r=rt(s,e);n(".nbt-table").forEach((i,o)=>{de(i,e.tables[o]??[],s.choices,`sort ${o}`),e.openable&&W(s,i,r,{generation:[e.generation]})}),xe(s);let a=({target:i})=>{let o=i;o.style.textOverflow&&o.scrollWidth>o.clientWidth&&(o.title=o.textContent)};t.addEventListener("pointerover",a,{signal:s.signal});for(let i of n("[class^=nbt-rank-]"))S(i,"show this one",()=>s.reopen("choose",{device:[N(i,"rank")]}));if(e.trace!==null&&ge(s,e.trace),!!e.refreshable){n(".nbt-head").forEach((i,o)=>{let c=(e.actions[o]??[]).map(d=>x(d,d,()=>s.reopen("act",{action:d,device:[o]}))),l=m("span",{class:"tools"},...c,...o?[]:ye(s));i.append(M(m("span",{style:"margin-left:auto"}),l))});for(let i of n("[class^=nbt-release-]")){let o=[e.generation,N(i,"release")],c=x("release","release",()=>s.reopen("release",{node:o}));c.addEventListener("click",l=>l.stopPropagation()),M(i,c)}}}function rt(s,{generation:e}){let t=m("div",{class:"nbt-opened",style:"margin-top:6px"}),n,r=()=>{n?.stop(),t.remove()};return a=>{r();let i=m("div");t.replaceChildren(M(m("div"),x("close","close",r)),i),s.card.append(t),n=s.child(i,`${e}-${a}`)}}function j(s,e,t){let n=m("input",{type:"number",min:"0",max:String(e-1),"aria-label":s,style:`width:${String(e-1).length+.4}ch`}),r=-1,a=l=>t((r+l+e)%e),i=()=>Math.max(0,Math.min(e-1,Math.round(n.valueAsNumber)));return n.addEventListener("input",()=>{n.value&&(n.validity.valid||(n.value=String(i())),t(i()))}),n.addEventListener("blur",()=>{n.value=String(r)}),{element:m("span",{class:"stepper"},m("span",{class:"muted"},s),x("\u25C2",`previous on ${s}`,()=>a(-1)),n,x("\u25B8",`next on ${s}`,()=>a(1))),show:l=>{l!==r&&(n.value=String(l)),r=l}}}function we(s){let e=m("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,n=a=>{t=a?Symbol():void 0,e.hidden=!a,r.textContent=r.ariaLabel=r.title=a?"stop":"read all"},r=x("read all","read all",async()=>{n(!t);let a=t;for(let i=!0;a&&t===a;i=!1){let o=await s.ask("finish",{restart:i});if(!o)return n(!1);if(e.value=o.progress,o.done)return s.reopen()}});return m("span",{class:"row"},r,e)}function Me(s){let e=new Map;for(let t of s.card.querySelectorAll("details")){let n=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!n)continue;let r,a=()=>(t.open=!0,t.style.flexBasis="100%",r??=s.child(t.lastElementChild,n),r);t.addEventListener("toggle",()=>{t.open?a():t.style.flexBasis=""}),t.open&&a(),e.set(n,a)}return e}function Te(s,e){let t=m("div",{class:"nbt-opened"}),n=m("div"),r,a=()=>{r?.child.stop(),r=void 0,t.remove()},i=l=>(r?.number!==l&&(r={number:l,child:s.child(n,String(l))}),o.show(l),t.isConnected||s.card.append(t),r.child),o=j("sequence",e,i),c=m("div",{class:"row"},o.element,x("close","close",a));return t.append(M(m("div",{style:"margin:6px 0 2px"}),c),n),i}function F(s){let e=!1,t=!1,n=async()=>{e=!0;try{do t=!1,await s();while(t)}finally{e=!1}};return()=>{e?t=!0:n()}}var Se="#5b8fc9",ke=8,Le="11px Menlo, Consolas, monospace",ne=(s,e)=>e.scale>=30&&s.scale>=14;function te(s,e){return[s.toPixel(e.start),H(e)*e.pool*s.scale]}function I(s,e,t){return s.toPixel(e.start+(t+.5)*e.pool)}function Ae(s,e,t,n){s.beginPath(),s.arc(e,t,7,0,2*Math.PI);for(let[r,a]of[[4,"#fff"],[2,n]])s.lineWidth=r,s.strokeStyle=a,s.stroke()}function it(s,e,t){s.beginPath();for(let n=0;n<e+t;n+=6)s.moveTo(n,0),s.lineTo(n-t,t);s.lineWidth=.7,s.strokeStyle="#999",s.stroke()}function Ce(s,e,t,n){s.imageSmoothingEnabled=!1;for(let i of e){let[[o,c],[l,d]]=[te(t,i.rows),te(n,i.columns)];s.clearRect(l,o,d,c),s.drawImage(i.picture,l,o,d,c)}s.globalCompositeOperation="destination-over",e.length&&it(s,n.pixels,t.pixels),s.globalCompositeOperation="source-over";let r=e.at(-1);if(!r)return;if(n.scale>=14&&t.scale>=14&&at(s,t,n),ne(t,n)){ct(s,r,t,n);return}let a=H(r.columns);for(let[i,o]of r.rings){let c=I(t,r.rows,Math.floor(i/a));Ae(s,I(n,r.columns,i%a),c,o)}}function at(s,e,t){s.fillStyle="rgba(255, 255, 255, 0.35)";for(let n=Math.floor(t.start)+1;t.toPixel(n)<t.pixels;n++)s.fillRect(Math.round(t.toPixel(n)),0,1,e.pixels);for(let n=Math.floor(e.start)+1;e.toPixel(n)<e.pixels;n++)s.fillRect(0,Math.round(e.toPixel(n)),t.pixels,1)}var Ee=new WeakMap;function lt(s){let e=Ee.get(s);if(!e){let{naturalWidth:t,naturalHeight:n}=s.picture,r=new OffscreenCanvas(t,n).getContext("2d");r?.drawImage(s.picture,0,0),e=r?.getImageData(0,0,t,n).data??new Uint8ClampedArray,Ee.set(s,e)}return e}function ct(s,e,t,n){if(!e.short)return;let[r,a]=[H(e.columns),lt(e)];Object.assign(s,{font:Le,textAlign:"center",textBaseline:"middle"}),e.short.forEach((i,o)=>{if(s.measureText(i).width>n.scale-2)return;let[c=0,l=0,d=0]=a.subarray(4*o,4*o+3);s.fillStyle=.3*c+.59*l+.11*d>140?"#111":"#fff";let u=I(t,e.rows,Math.floor(o/r));s.fillText(i,I(n,e.columns,o%r),u+.5)})}function He(s,e,t,n,r){let{low:a=[],high:i=[]}=e,o=e.columns.pool*n.scale,c=p=>I(n,e.columns,p),l=(p=0)=>t-ke-p*(t-2*ke);s.imageSmoothingEnabled=!1,s.globalAlpha=o>8?.45:1;let[d,u]=te(n,e.columns);s.drawImage(e.picture,d,0,u,t),s.globalAlpha=1,Object.assign(s,{fillStyle:Se,strokeStyle:Se,lineJoin:"round",font:Le}),s.lineWidth=o<3?1:1.5;for(let p=0;p<i.length;p++){let f=p;if(!((i[p]??-1)<0)){for(;(i[f+1]??-1)>=0;)f++;s.beginPath();for(let h=p;h<=f;h++)s.lineTo(c(h),l(i[h]));for(let h=f;h>=p;h--)s.lineTo(c(h),l(a[h]));s.fill(),s.stroke();for(let h=p;h<=f&&(o>=8||p===f);h++)s.beginPath(),s.arc(c(h),l(i[h]),2.2,0,2*Math.PI),s.fill();p=f}}Object.assign(s,{fillStyle:r,textAlign:"center",textBaseline:"middle"}),e.short?.forEach((p,f)=>{if(o<30||s.measureText(p).width>o-2)return;let h=(i[f]??-1)<0?.5:i[f]??0,g=((i[f-1]??h)+(i[f+1]??h))/2,y=h>.85||h>.15&&g>h;s.fillText(p,c(f),l(h)+(y?12:-11))});for(let[p,f]of o<30?e.rings:[]){let[h=-1,g=-1]=[a[p],i[p]];Ae(s,c(p),l(g<0?.5:g>=1-h?g:h),f)}}function Pe(s,e,t,n){if(n.scale<5||t.scale<5)return;let[r,a]=[n.toPixel(e.column),t.toPixel(e.row)];for(let[i,o]of[[1.5,"#fff"],[.5,"#111"]])s.lineWidth=1,s.strokeStyle=o,s.strokeRect(r+i,a+i,n.scale-2*i,t.scale-2*i)}var dt=s=>({start:s,stop:s.map(e=>e+1)}),U=class{element=m("div",{class:"readout",role:"tooltip",hidden:""});#o;#r;#t;#e="";constructor(e,t){this.#o=t,this.#r=F(async()=>{let n=this.#t,r=n&&await e.ask("probe",n);if(!r||n!==this.#t)return;let[a,i]=[t(n),r.index&&t(dt(r.index))];if(!i)this.#s(a,r.text??"zoom in for values");else{let o=r.note??(i===a?"":`stands out in ${a}`);this.#s(`${i} = ${r.text}`,o)}})}show(e,t,n,r){let a=this.#o(e),i=`${a} ${t}`;this.element.hidden=!1,i!==this.#e&&(this.#e=i,this.#t=t===void 0?e:void 0,this.#s(t===void 0?a:`${a} = ${t}`,""),this.#t&&this.#r()),this.element.style.left=`${n}px`,this.element.style.top=`${r}px`,this.#n()}hide(){this.element.hidden=!0,this.#t=void 0,this.#e=""}#s(e,t){this.element.replaceChildren(m("code",{},e),...t?[m("div",{},t)]:[]),this.#n()}#n(){this.element.style.marginLeft="0";let e=this.element.getRootNode().host.getBoundingClientRect().right,t=this.element.getBoundingClientRect().right-e;this.element.style.marginLeft=`${-Math.max(0,t)}px`}};function G(s,e,t,n){return s?[n]:[...e,t,n]}async function ze(s,e,t,n){let r=t.leading.map(c=>({start:c,stop:c+1,pool:1})),a=G(e,r,t.rows,t.columns),i=await s.ask("tile",{start:a.map(c=>c.start),stop:a.map(c=>c.stop),pool:a.map(c=>c.pool),height:[n]});if(!i)return;let o=new Image;return o.src=i.image,await o.decode(),{...i,...t,picture:o}}function Ie({rows:s,columns:e},t,n){let r=(i,o)=>i>=o.start&&i<o.stop,a=(i,o)=>Math.floor((i-o.start)/o.pool);if(!(!r(t,s)||!r(n,e)))return a(t,s)*H(e)+a(n,e)}var Be=25,mt=64,ut=175,$e=.3,ht="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",Y=class{element;caption=m("div");onChange=()=>{};drifted=!1;leading;#o=m("canvas",{tabindex:"0",role:"img","aria-label":ht});#r=m("div",{class:"scale"});#t;#e;#s;#n;#l;#c;#d;#m;#a;#i;#h=!1;#p=0;constructor(e,t,n,r,a){let[i,o]=n.size,[c,l]=[d=>t.at(d)??1,d=>n.pool.at(d)??1];this.#e=t.length===1,this.#s=this.#e?new E(1,1,i,i,i):new E(c(-2),l(-2),i,Math.max(i,ut),Be),this.#n=new E(c(-1),l(-1),o,r,mt),this.leading=t.slice(0,-2).fill(0),this.#t=new U(e,a),this.element=m("div",{class:"pane"},this.#o,this.#r,this.#t.element),this.#l=F(()=>this.#y(e)),_(this.#o,this),e.card.addEventListener("pointerleave",()=>this.pointAt(),{signal:e.signal}),this.#u()}get atHome(){return this.#s.atHome&&this.#n.atHome}get visible(){let[e,t]=[this.#s,this.#n].map(n=>({start:n.indexAt(0),stop:n.atHome?n.size:n.indexAt(n.pixels-.5)+1}));return this.#b(e,t)}setWidth(e){this.#n.setRoom(e),this.#u()}setLeading(e){String(e)!==String(this.leading)&&(this.leading=e,this.#i=void 0,this.#u())}jumpTo(e){this.setLeading(e.slice(0,-2)),this.#i={row:e.at(-2)??0,column:e.at(-1)??0},this.#a=void 0,this.#h=!0;for(let t of[this.#s,this.#n])t.zoom(1/0,0);this.#s.centre(this.#i.row),this.#n.centre(this.#i.column),this.#u()}zoomBy(e,t=this.#n.pixels/2,n=this.#s.pixels/2){let[r,a]=[this.#s.scale,this.#n.scale],i=this.#e||r>=Be,o=e*(i?a:Math.min(r,a));this.#s.zoom(o,n),this.#n.zoom(o,t),this.#u()}panBy(e,t){this.#s.moveTo(this.#s.start+t/this.#s.scale),this.#n.moveTo(this.#n.start+e/this.#n.scale),this.#u()}reset(){this.#i=void 0,this.zoomBy(0)}pointAt(e){this.#a=e,this.#h=!1,this.#f()}#b(e,t){let n=this.leading.map(r=>r+1);return{start:G(this.#e,this.leading,e.start,t.start),stop:G(this.#e,n,e.stop,t.stop)}}#g(e){return e?.leading===this.leading}async#y(e){let{atHome:t,leading:n}=this,r=t?this.#c:this.#d,[a,i]=[this.#s,this.#n],o=r&&a.isCoveredBy(r.rows)&&i.isCoveredBy(r.columns),c=ne(a,i)&&!r?.short;if(e.signal.aborted||this.#g(r)&&o&&!c)return;let l={leading:n,rows:a.stretch($e),columns:i.stretch($e)},d=await ze(e,this.#e,l,a.pixels);d&&(t?this.#c=d:this.#d=d,this.drifted||=d.drifted,this.#f())}#u(){this.#l(),this.#f()}#f(){this.#p||=requestAnimationFrame(()=>{this.#p=0,this.#x(),this.onChange()})}#x(){let[e,t,n]=[this.#s,this.#n,this.#o],r=[this.#c,this.atHome?void 0:this.#d],a=r.filter(d=>this.#g(d)),i=a.length?a:r.filter(d=>d!==void 0).slice(-1),o=i.at(-1),c=o&&e.isCoveredBy(o.rows)&&t.isCoveredBy(o.columns);n.classList.toggle("outdated",!(a.length&&c)),n.classList.toggle("zoomed",!this.atHome),n.ariaBusy=String(!(a.length&&c));let l=C(n,t.pixels,e.pixels);!l||!o||(this.#e?He(l,o,e.pixels,t,A):Ce(l,i,e,t),o!==this.#m&&(this.#m=o,this.#r.innerHTML=o.scale,this.caption.innerHTML=o.caption),this.#v(l,a.length&&c?o:void 0))}#v(e,t){let[n,r,a]=[this.#s,this.#n,this.#a],i=a&&{row:n.indexAt(a[1]),column:r.indexAt(a[0])};for(let h of[this.#i,i])h&&!this.#e&&Pe(e,h,n,r);let o=i??(this.#h?this.#i:void 0),c=o&&t&&Ie(t,o.row,o.column),l=o?r.toPixel(o.column+1):-1,d=o?n.toPixel(o.row+.5):-1,u=i||l>0&&l<=r.pixels+1&&d>0&&d<=n.pixels;if(!o||!t||c===void 0||!u){this.#t.hide();return}let p=(h,g,{pool:y})=>{let b=h-h%y;return{start:b,stop:Math.min(g.size,b+y)}},f=this.#b(p(o.row,n,t.rows),p(o.column,r,t.columns));this.#t.show(f,t.exact?.[c],l+6,Math.min(d,n.pixels))}};function Oe(s,e,{pool:t,columns:n,gap:r},a){let i=s.querySelector("img"),o=t.map((g,y)=>Math.ceil((e[y]??1)/g)),c=o.reduce((g,y)=>g*y,1),l=Math.ceil(c/n),[d,u]=["width","height"].map(g=>Number(i.getAttribute(g))),[p,f]=[(d+r)/n,(u+r)/l],h=m("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return s.append(h),Object.assign(s.style,{position:"relative",cursor:"pointer",width:"fit-content"}),i.addEventListener("click",g=>{let y=Math.floor(g.offsetX*d/i.clientWidth/p),b=Math.floor(g.offsetY*u/i.clientHeight/f)*n+y;if(b>=c)return;let v={start:e.map(()=>0),stop:[...e]};for(let w=o.length-1;w>=0;w--){let[P=1,se=1,qe=1]=[o[w],t[w],e[w]],oe=b%P*se;[v.start[w],v.stop[w]]=[oe,Math.min(qe,oe+se)],b=Math.floor(b/P)}a(v)}),g=>{let y=g.reduce((v,w,P)=>v*(o[P]??1)+Math.floor(w/(t[P]??1)),0),b=(v,w)=>`${100*v/w}%`;Object.assign(h.style,{left:b(y%n*p,d),top:b(Math.floor(y/n)*f,u),width:b(p-r,d),height:b(f-r,u)})}}var pt=576,ft=320,bt=80;function gt({shape:s,axes:e,rank:t}){return({start:n,stop:r})=>{let a=Array.from({length:t},()=>"0");return e.forEach((i,o)=>{let[c=0,l=0]=[n[o],r[o]];a[i]=l-c===1?`${c}`:l-c===s[o]?":":`${c}:${l}`}),`[${a.join(", ")}]`}}function Re(s,e){let{card:t}=s,n=t.querySelector(":scope > .nbt-figure"),r=e.shape.length>2,a=gt(e),i=()=>{let b=n.clientWidth?n.clientWidth-bt:1/0;return Math.max(120,Math.min(r?ft:pt,b))},o=new Y(s,e.shape,e.home,i(),a),c=new ResizeObserver(()=>o.setWidth(i()));c.observe(n),s.signal.addEventListener("abort",()=>c.disconnect());let l=m("code",{class:"place"}),d=m("span",{class:"muted"}),u=m("span",{class:"zoom"},x("\u2212","zoom out",()=>o.zoomBy(1/3)),x("+","zoom in",()=>o.zoomBy(3)),x("fit","show the whole slice",()=>o.reset())),[p,f]=n.children;[p.slot,f.slot]=["drawing","caption"];let h=m("slot",{name:"caption"}),g=m("div",{class:"row small"},o.caption,l,d);t.firstElementChild?.append(M(m("span"),u));let y=b=>{};if(r){let b=yt(s,e,o,p);y=b.show;let v=m("div",{class:"slice"},b.element,o.element),w=m("div",{class:"beside"},m("slot",{name:"drawing"}),v);g.prepend(m("span",{class:"muted"},"slice")),M(n,w,h,g)}else g.prepend(h),M(n,o.element,g);return o.onChange=()=>{y(o.leading);let b=!r&&o.atHome;h.hidden=!r&&!b,o.caption.hidden=l.hidden=b,l.textContent=a(o.visible),d.hidden=!e.current,d.className=o.drifted?"warning":"muted",d.textContent=o.drifted?"current values, changed since this card":b?"zoom shows current values":"current values"},o.onChange(),o}function yt(s,e,t,n){let r=e.shape.slice(0,-2).map((l,d)=>j(`axis ${e.axes[d]}`,l,u=>{t.setLeading(t.leading.with(d,u)),c(t.leading)})),a=async l=>{if(t.setLeading(l.start.slice(0,-2)),e.panels.pool.every(p=>p===1))return;let d=t.leading,u=(await s.ask("probe",l))?.index;u&&t.leading===d&&t.setLeading(u.slice(0,-2))},i=n.querySelector(".nbt-picture"),o=Oe(i,e.shape,e.panels,a),c=l=>{o(l);for(let[d,u]of r.entries())u.show(l[d]??0)};return{element:m("div",{class:"row"},...r.map(l=>l.element)),show:c}}function Ne(s,e){let{card:t}=s,n=t.firstElementChild,r=e.picture&&Re(s,e.picture),a=Me(s),i=e.sequences?Te(s,e.sequences):void 0,o=t.querySelector(".nbt-tree");o&&i&&W(s,o,i);let c=({children:[l,...d],index:u})=>{l===void 0?r?.jumpTo(u):/^\d+$/.test(l)?i?.(Number(l)).goTo({children:d,index:u}):a.get(l)?.().goTo({children:d,index:u})};return n.querySelectorAll(".nbt-finding").forEach((l,d)=>{let u=e.findings[d];u&&S(l,"jump to it",()=>c(u))}),e.unfinished&&n.append(M(m("span"),we(s))),c}var We=Symbol.for("nbtensor.mounted");function B(s,e){s[We]?.stop();for(let h of s.querySelectorAll(".nbt-status"))h.remove();let t=s.innerHTML,n,r=!1,a,i=new Map,o=m("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),c=h=>{o.textContent=h,o.parentNode!==s&&s.append(o)},l=h=>{r||(r=!0,n?.abort(),n&&(s.innerHTML=t),s.classList.remove("nbt-live"),h?c(h):o.remove())},d=async(h,g)=>{let y=b=>!r&&(n||s.matches(":hover"))&&c(b);try{let b=await e.request(h,g,y);return r?void 0:(o.textContent="",b)}catch(b){if(!(b instanceof k))throw b;b.final?l(b.message):r||c(b.message);return}},u=(h,g)=>{let y=B(h,{request:(b,v={},w)=>e.request("child",{key:g,method:b,params:v},w)});return n?.signal.addEventListener("abort",()=>y.stop()),y},p=async(h="open",g)=>{let y=await d(h,g);if(!y)return;y.card&&(t=xt(y.card)),(n||y.card)&&(s.innerHTML=t),n?.abort(),n=new AbortController;let b={card:s,signal:n.signal,choices:i,ask:d,reopen:p,child:u};y.kind==="memory"?ve(b,y):a=Ne(b,y),s.classList.add("nbt-live")},f=p();return s[We]={stop:l},{stop:l,goTo:h=>{f.then(()=>a?.(h))}}}function xt(s){let e=m("template");return e.innerHTML=s,e.content.firstElementChild?.innerHTML??""}function os(s,e){B(s,ie(e))}var rs=()=>{let s;return{initialize({model:e}){let t=new AbortController;return s=new $(e,t.signal),e.get("_token")&&ae(s,e.get("_token"),B,t.signal),()=>t.abort()},render({model:e,el:t}){return le(s,t,e.get("_card"),B)}}};export{rs as default,os as embed};
